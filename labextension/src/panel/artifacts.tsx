/** The files that a notebook's cells wrote, newest first, each with its earlier versions. */

import { downloadIcon, saveIcon } from '@jupyterlab/ui-components';
import React, { useMemo, useState } from 'react';

import { download } from '../actions/artifacts';
import { isReplaced, save, saveAll, saveLabel } from '../actions/saving';
import { Artifact } from '../api';
import { IconButton, TextButton } from '../controls';
import { restoreIcon } from '../icons';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { count, moment, size } from '../wording';
import { Section } from './section';

const PAGE = 20;

interface ListProps {
  model: NotebookSandbox;
  parts: Parts;
}

const placeOf = ({ root, path }: Artifact) => `${root}/${path}`;

function byPath(artifacts: Artifact[]): Artifact[][] {
  const groups = new Map<string, Map<string, Artifact>>();
  for (const artifact of [...artifacts].reverse()) {
    const place = placeOf(artifact);
    const versions = groups.get(place) ?? new Map<string, Artifact>();
    groups.set(place, versions.has(artifact.sha256) ? versions : versions.set(artifact.sha256, artifact));
  }
  return [...groups.values()].map(versions => [...versions.values()]);
}

function describe(artifact: Artifact): string {
  const { created, size: bytes, cell } = artifact;
  const origin = isReplaced(artifact) ? 'replaced' : cell !== null && `[${cell}]`;
  return [moment(created), size(bytes), origin].filter(Boolean).join(' · ');
}

function Actions({ model, parts, artifact, subject }: ListProps & { artifact: Artifact; subject: string }) {
  return (
    <span className="cw-actions">
      <IconButton
        label="Download"
        subject={subject}
        icon={downloadIcon}
        onClick={() => download(parts, artifact, model.path)}
      />
      <IconButton
        label={saveLabel(artifact)}
        subject={subject}
        icon={isReplaced(artifact) ? restoreIcon : saveIcon}
        onClick={() => save(parts, artifact, model.path).then(() => model.reload())}
      />
    </span>
  );
}

function File({ versions: [newest, ...earlier], ...props }: ListProps & { versions: Artifact[] }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <li className="cw-Item">
      <div className="cw-Item-head">
        <bdi className="cw-name" title={newest.path}>
          {newest.path}
        </bdi>
        <Actions artifact={newest} subject={newest.path} {...props} />
      </div>
      <div className="cw-detail">{describe(newest)}</div>
      {newest.not_exported && <div className="cw-detail">Not exported: {newest.not_exported}</div>}
      {newest.warning && <span className="cw-tag cw-mod-warning">{newest.warning}</span>}
      {earlier.length > 0 && (
        <details onToggle={event => setOpen(event.currentTarget.open)}>
          <summary className="cw-detail">{count(earlier.length, 'earlier version')}</summary>
          {isOpen &&
            earlier.map((artifact, index) => (
              <div key={artifact.sha256} className="cw-Item-head">
                <span className="cw-detail">{describe(artifact)}</span>
                <Actions
                  artifact={artifact}
                  subject={`version ${earlier.length - index} of ${artifact.path}`}
                  {...props}
                />
              </div>
            ))}
        </details>
      )}
    </li>
  );
}

export function Artifacts(props: ListProps): JSX.Element {
  const { model, parts } = props;
  const { artifacts } = model;
  const files = useMemo(() => byPath(artifacts ?? []), [artifacts]);
  const [shown, setShown] = useState(PAGE);
  return (
    <Section
      title="Artifacts"
      action={
        files.length > 0 && (
          <TextButton
            label="Save all"
            onClick={() => saveAll(parts, model.path).then(() => model.reload())}
          />
        )
      }
    >
      {artifacts?.length === 0 && <p className="cw-note">None yet. Files that cells write appear here.</p>}
      <ul>
        {files.slice(0, shown).map(versions => (
          <File key={placeOf(versions[0])} versions={versions} {...props} />
        ))}
      </ul>
      {files.length > shown && (
        <TextButton
          label={`Show more (${count(files.length - shown, 'file')} left)`}
          onClick={() => setShown(shown * 5)}
        />
      )}
    </Section>
  );
}
