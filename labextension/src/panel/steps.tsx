/** A step's entry on the timeline. */

import { editIcon } from '@jupyterlab/ui-components';
import React from 'react';

import { forkNotebook } from '../actions/checkpoints';
import { followed, nameStep, rewind } from '../actions/steps';
import { Step } from '../api';
import { IconButton } from '../controls';
import { forkIcon, undoIcon } from '../icons';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { count, moment, size } from '../wording';

function place({ undo }: Step): string | null {
  return undo === null ? 'undone' : undo === 0 ? 'now' : null;
}

export function StepEntry({ model, parts, step }: { model: NotebookSandbox; parts: Parts; step: Step }) {
  const subject = step.is_blank ? 'a new interpreter' : `the step after ${followed(step)}`;
  const disabled = !model.canOperate;
  const isStored = !step.is_blank && !step.reruns && step.size !== null;
  const reruns = step.reruns > 0 && `runs ${count(step.reruns, 'cell')} again`;
  const facts = [moment(step.created), isStored && size(step.size ?? 0), reruns, place(step)];
  return (
    <li className="cw-Item cw-Step" data-kind="step" data-place={place(step)}>
      <div className="cw-Item-head">
        <bdi className="cw-name" title={step.after_code}>
          {step.after_cell !== null && !step.is_blank && `[${step.after_cell}] `}
          {step.is_blank ? 'A new interpreter' : <code>{step.after_code}</code>}
        </bdi>
        <span className="cw-actions">
          <IconButton
            label="Return to"
            icon={undoIcon}
            onClick={() => rewind(parts, model, step)}
            {...{ subject, disabled }}
          />
          <IconButton
            label="Fork into a new notebook"
            icon={forkIcon}
            onClick={() => forkNotebook(parts, model, step)}
            subject={subject}
            disabled={disabled || !isStored}
          />
          <IconButton
            label="Keep as a checkpoint"
            icon={editIcon}
            onClick={() => nameStep(parts, model, step)}
            subject={subject}
            disabled={!isStored}
          />
        </span>
      </div>
      <div className="cw-detail">{facts.filter(Boolean).join(' · ')}</div>
    </li>
  );
}
