/** What cells have done to files and is not yet on the user's disk: conflicts first, then by folder. */

import { PathExt } from '@jupyterlab/coreutils';
import { caretDownIcon, checkIcon } from '@jupyterlab/ui-components';
import React, { useMemo, useState } from 'react';

import { alwaysApply, apply, discard, revert } from '../actions/changes';
import { byFolder, Folder } from '../changes/folders';
import { ChangeRow, ViewProps } from '../changes/row';
import { Icon, IconButton, TextButton } from '../controls';
import { alwaysIcon, undoIcon } from '../icons';
import { count, visible } from '../wording';
import { Section } from './section';

const PAGE = 20;
const LONGEST_PAGE = 500;

/** Only the rows that are shown are ever drawn. */
function Paged<T>({ items, row }: { items: T[]; row: (item: T) => JSX.Element }) {
  const [shown, setShown] = useState(PAGE);
  return (
    <ul>
      {items.slice(0, shown).map(row)}
      {items.length > shown && (
        <li>
          <TextButton
            label={`Show more (${(items.length - shown).toLocaleString()} left)`}
            onClick={() => setShown(shown + Math.min(shown * 4, LONGEST_PAGE))}
          />
        </li>
      )}
    </ul>
  );
}

function FolderRow({ folder, above, ...props }: ViewProps & { folder: Folder; above?: Folder }) {
  const { model, parts } = props;
  const { path } = folder;
  const [choice, setChoice] = useState<boolean>();
  const isOpen = choice ?? (!above || (folder.count <= PAGE && above.count <= 3 * PAGE));
  const subject = path ? `${visible(path)}/` : 'the project';
  const name = above
    ? path.slice(above.path ? above.path.length + 1 : 0)
    : PathExt.basename(model.sandbox?.project ?? '');
  return (
    <li className="cw-Folder">
      <div className="cw-Item-head">
        <button
          type="button"
          className="cw-Folder-name"
          aria-expanded={isOpen}
          aria-label={`${subject}, ${count(folder.count, 'change')}`}
          title={subject}
          onClick={() => setChoice(!isOpen)}
        >
          <Icon icon={caretDownIcon} />
          <bdi className="cw-name">{visible(name)}/</bdi>
          <span className="cw-detail">{folder.count.toLocaleString()}</span>
        </button>
        <span className="cw-actions">
          <IconButton
            label="Always apply here"
            subject={subject}
            icon={alwaysIcon}
            onClick={() => alwaysApply(parts, model, path)}
          />
          {above && (
            <>
              <IconButton
                label="Apply"
                subject={subject}
                icon={checkIcon}
                onClick={() => apply(parts, model, path)}
              />
              <IconButton
                label="Discard"
                subject={subject}
                icon={undoIcon}
                onClick={() => discard(parts, model, path)}
              />
            </>
          )}
        </span>
      </div>
      {isOpen && (
        <>
          <Paged
            items={folder.folders}
            row={each => <FolderRow key={each.path} folder={each} above={folder} {...props} />}
          />
          <Paged items={folder.files} row={each => <ChangeRow key={each.path} change={each} {...props} />} />
        </>
      )}
    </li>
  );
}

export function Changes(props: ViewProps): JSX.Element {
  const { model, parts } = props;
  const { list, error } = model.changes;
  const conflicts = useMemo(() => list?.filter(each => each.conflict) ?? [], [list]);
  const project = useMemo(() => byFolder(list?.filter(each => !each.conflict) ?? []), [list]);
  return (
    <Section
      title="Changes"
      action={
        !!list?.length && (
          <>
            <TextButton label="Apply all" onClick={() => apply(parts, model, '')} />
            <TextButton label="Discard all" onClick={() => discard(parts, model, '')} />
          </>
        )
      }
    >
      {error && <p className="cw-alert">{error}</p>}
      {list && (
        <p className="cw-note">
          {list.length
            ? `${count(list.length, 'change')} that cells see and your files do not have yet.`
            : 'None pending. What cells do to files waits here until you apply it.'}
          {list.length > 0 && model.sandbox?.has_own_changes && ' They end with this kernel.'}
        </p>
      )}
      <div className="cw-Changes">
        <Paged items={conflicts} row={each => <ChangeRow key={each.path} change={each} {...props} />} />
        <ul>{project.count > 0 && <FolderRow folder={project} {...props} />}</ul>
        <TextButton label="Revert the last application" onClick={() => revert(parts, model)} />
      </div>
    </Section>
  );
}
