/** A notebook's sandbox checkpoints and its kernel's steps, newest first. */

import { addIcon, deleteIcon, editIcon } from '@jupyterlab/ui-components';
import React, { useState } from 'react';

import * as actions from '../actions/checkpoints';
import { Checkpoint } from '../api';
import { IconButton, TextButton } from '../controls';
import { forkIcon, restoreIcon } from '../icons';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { moment, purpose, size } from '../wording';
import { Section } from './section';
import { StepEntry } from './steps';

const STEPS_SHOWN = 5;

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
  const [showsAll, setShowsAll] = useState(false);
  const steps = showsAll ? model.steps : model.steps.slice(-STEPS_SHOWN);
  const entries = [...steps, ...(model.checkpoints ?? [])]
    .sort((one, other) => one.created - other.created)
    .reverse();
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
      {model.checkpoints?.length === 0 && !steps.length && !model.operation && (
        <p className="cw-note">
          None yet. A sandbox checkpoint saves the kernel's variables and files, so that you can return to
          them.
        </p>
      )}
      <ol className="cw-Timeline">
        {entries.map(each =>
          'name' in each ? (
            <Entry key={each.id} checkpoint={each} {...{ model, parts }} />
          ) : (
            <StepEntry key={each.id} step={each} {...{ model, parts }} />
          )
        )}
      </ol>
      {model.steps.length > STEPS_SHOWN && (
        <div className="cw-Timeline-more">
          <TextButton
            label={showsAll ? 'Show fewer steps' : `Show all ${model.steps.length} steps`}
            onClick={() => setShowsAll(!showsAll)}
          />
        </div>
      )}
      {model.sandbox?.steps_note && <p className="cw-note">{model.sandbox.steps_note}</p>}
    </Section>
  );
}
