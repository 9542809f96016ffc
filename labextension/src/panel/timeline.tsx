/** A notebook's sandbox checkpoints, newest first. */

import { addIcon, deleteIcon, editIcon } from '@jupyterlab/ui-components';
import React from 'react';

import * as actions from '../actions/checkpoints';
import { Checkpoint } from '../api';
import { IconButton } from '../controls';
import { forkIcon, restoreIcon } from '../icons';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { moment, purpose, size } from '../wording';
import { Section } from './section';

interface TimelineProps {
  model: NotebookSandbox;
  parts: Parts;
}

function CellFollowed({ model, checkpoint }: { model: NotebookSandbox; checkpoint: Checkpoint }) {
  if (!checkpoint.after_cell) {
    return <div className="cw-detail">before any cell</div>;
  }
  const notebook = model.panel.content;
  const find = () => notebook.widgets.findIndex(cell => cell.model.id === checkpoint.after_cell_id);
  const reveal = () => {
    notebook.activeCellIndex = find();
    void notebook.scrollToItem(notebook.activeCellIndex);
  };
  return (
    <button
      type="button"
      className="cw-Timeline-cell"
      disabled={find() < 0}
      title="Go to this cell"
      onClick={reveal}
    >
      after [{checkpoint.after_cell}] <code>{checkpoint.after_code}</code>
    </button>
  );
}

function Entry({ model, parts, checkpoint }: TimelineProps & { checkpoint: Checkpoint }) {
  const subject = checkpoint.name;
  const restore = async () =>
    (await actions.confirmRestore(parts, checkpoint)) && actions.restoreCheckpoint(parts, model, checkpoint);
  const fork = () => actions.forkNotebook(parts, model, checkpoint);
  const rename = () => actions.renameCheckpoint(parts, model, checkpoint);
  const remove = () => actions.deleteCheckpoint(parts, model, checkpoint);
  const disabled = !model.canOperate;
  return (
    <li className="cw-Item" data-kind={checkpoint.kind}>
      <div className="cw-Item-head">
        <bdi className="cw-name" title={`${subject}\n${purpose(checkpoint)}`}>
          {subject}
        </bdi>
        <span className="cw-actions">
          <IconButton label="Restore" icon={restoreIcon} onClick={restore} {...{ subject, disabled }} />
          <IconButton
            label="Fork into a new notebook"
            icon={forkIcon}
            onClick={fork}
            {...{ subject, disabled }}
          />
          <IconButton label="Rename" icon={editIcon} onClick={rename} subject={subject} />
          <IconButton label="Delete" icon={deleteIcon} onClick={remove} subject={subject} />
        </span>
      </div>
      <div className="cw-detail">
        {moment(checkpoint.created)} · {size(checkpoint.size)}
      </div>
      <CellFollowed model={model} checkpoint={checkpoint} />
    </li>
  );
}

export function Timeline({ model, parts }: TimelineProps): JSX.Element {
  const create = (
    <IconButton
      label="Create sandbox checkpoint"
      icon={addIcon}
      disabled={!model.canOperate}
      onClick={() => actions.createCheckpoint(parts, model)}
    />
  );
  return (
    <Section title="Sandbox checkpoints" action={create}>
      {model.operation && (
        <label className="cw-Operation cw-detail">
          {model.operation}
          <progress />
        </label>
      )}
      {model.checkpoints?.length === 0 && !model.operation && (
        <p className="cw-note">
          None yet. A sandbox checkpoint saves the kernel's variables and files, so that you can return to
          them.
        </p>
      )}
      <ol className="cw-Timeline">
        {[...(model.checkpoints ?? [])].reverse().map(checkpoint => (
          <Entry key={checkpoint.id} {...{ model, parts, checkpoint }} />
        ))}
      </ol>
    </Section>
  );
}
