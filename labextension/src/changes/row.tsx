/** One pending change in the panel. */

import { PathExt } from '@jupyterlab/coreutils';
import { NotebookPanel } from '@jupyterlab/notebook';
import { checkIcon } from '@jupyterlab/ui-components';
import React from 'react';

import { apply, discard } from '../actions/changes';
import { attempt, warn } from '../actions/feedback';
import { Change } from '../api';
import { IconButton, TextButton } from '../controls';
import { undoIcon } from '../icons';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { size, visible } from '../wording';
import { showDiff } from './diff';
import { parentOf } from './folders';

export interface ViewProps {
  model: NotebookSandbox;
  parts: Parts;
}

async function goToCell({ model, parts }: ViewProps, { notebook, cell_id }: Change): Promise<void> {
  await attempt('The notebook cannot be opened', async () => {
    const panel: unknown =
      notebook === model.sandbox?.notebook
        ? model.panel
        : await parts.app.commands.execute('docmanager:open', { path: notebook });
    if (panel instanceof NotebookPanel) {
      await panel.context.ready;
      parts.app.shell.activateById(panel.id);
      const index = panel.content.widgets.findIndex(cell => cell.model.id === cell_id);
      if (index >= 0) {
        panel.content.activeCellIndex = index;
        await panel.content.scrollToItem(index);
      } else if (cell_id) {
        warn('That cell is no longer in the notebook.');
      }
    }
  });
}

function Author({ change, ...props }: ViewProps & { change: Change }) {
  const { notebook, cell } = change;
  const words = [notebook && visible(PathExt.basename(notebook)), cell !== null && `[${cell}]`];
  const label = words.filter(Boolean).join(' ');
  return notebook ? (
    <button
      type="button"
      className="cw-Change-link"
      title="Go to this cell"
      onClick={() => void goToCell(props, change)}
    >
      {label}
    </button>
  ) : (
    <span>{label}</span>
  );
}

/** A conflict is listed outside its folder, so it has its whole path. */
export function ChangeRow({ change, ...props }: ViewProps & { change: Change }): JSX.Element {
  const { model, parts } = props;
  const { path, from, conflict, active } = change;
  const subject = visible(path);
  const name = visible(conflict ? path : path.slice(path.lastIndexOf('/') + 1));
  const kind = conflict ? 'conflict' : change.kind;
  const disabled = change.destination === null;
  const waits = disabled ? "it lies outside the server's root folder. Use cellwall changes" : change.waits;
  const onApply = () => apply(parts, model, path);
  const onDiscard = () => discard(parts, model, path);
  const origin = from && (parentOf(from) === parentOf(path) ? from.slice(from.lastIndexOf('/') + 1) : from);
  return (
    <li className="cw-Change" data-kind={kind} aria-label={`${kind}: ${subject}`}>
      <div className="cw-Item-head">
        <span className="cw-Change-kind" title={kind} aria-hidden>
          {conflict ? '!' : kind[0].toUpperCase()}
        </span>
        <button
          type="button"
          className="cw-Change-link cw-Change-name"
          title={`Show the diff of ${subject}`}
          aria-label={`Show the diff: ${subject}`}
          disabled={disabled}
          onClick={() => void showDiff(parts, model, change)}
        >
          <bdi>{change.type === 'folder' ? `${name}/` : name}</bdi>
        </button>
        {!conflict && (
          <span className="cw-actions">
            <IconButton label="Apply" icon={checkIcon} onClick={onApply} {...{ subject, disabled }} />
            <IconButton label="Discard" icon={undoIcon} onClick={onDiscard} {...{ subject, disabled }} />
          </span>
        )}
      </div>
      <div className="cw-Change-facts cw-detail">
        {origin && (
          <div>
            from <bdi>{visible(origin)}</bdi>
          </div>
        )}
        <div className="cw-Change-origin">
          <Author change={change} {...props} />
          {change.type === 'link' ? (
            <span>a link</span>
          ) : (
            change.size !== null && <span>{size(change.size)}</span>
          )}
          {active && <span className="cw-tag cw-mod-warning">{active}</span>}
        </div>
        {conflict && <div>You changed it too. No cell can read it until you choose.</div>}
        {waits && (disabled || !conflict) && <div>Waits: {visible(waits)}.</div>}
      </div>
      {conflict && (
        <div className="cw-Change-choices">
          <TextButton label="Keep the cell's" onClick={onApply} {...{ subject, disabled }} />
          <TextButton label="Keep mine" onClick={onDiscard} {...{ subject, disabled }} />
        </div>
      )}
    </li>
  );
}
