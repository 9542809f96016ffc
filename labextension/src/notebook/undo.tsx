/** Undo in the notebook itself: the toolbar's button, and one on each cell that has run. */

import { Cell, CodeCell } from '@jupyterlab/cells';
import { ReactWidget } from '@jupyterlab/ui-components';
import React from 'react';

import { nearestStep, rewind, undoLastCell, whereTo } from '../actions/steps';
import { Step } from '../api';
import { Icon } from '../controls';
import { undoIcon } from '../icons';
import { Parts } from '../parts';
import { NotebookSandbox } from './model';

const REWIND = 'Rewind to before this cell';

export class UndoButton extends ReactWidget {
  constructor(
    private _model: NotebookSandbox,
    private _parts: Parts
  ) {
    super();
    this.addClass('cw-Undo');
    _model.changed.connect(() => this.update(), this);
  }

  protected render(): JSX.Element | null {
    const model = this._model;
    if (!model.sandbox?.steps_kept) {
      return null;
    }
    const step = nearestStep(model);
    const isBusy = model.sandbox.state === 'busy';
    const outcome = step
      ? `return the kernel to ${whereTo(step)}`
      : (model.sandbox.steps_note ?? 'there is nothing to undo');
    return (
      <button
        type="button"
        className="cw-button"
        aria-label="Undo last cell"
        title={`Undo last cell: ${isBusy ? 'wait for the running cell, or interrupt it' : outcome}`}
        disabled={!step || isBusy || !model.canOperate}
        onClick={() => void undoLastCell(this._parts, model)}
      >
        <Icon icon={undoIcon} />
        <span className="cw-Undo-label">Undo</span>
      </button>
    );
  }
}

/** The state from just before the run that the cell shows. */
export function stepBefore(model: NotebookSandbox, cell: Cell | null): Step | undefined {
  const shown = cell instanceof CodeCell ? cell.model.executionCount : null;
  return model.steps.find(each => each.before_cell_id === cell?.model.id && each.before_cell === shown);
}

/** In a few words. Undefined if the cell can be rewound to. */
export function whyNoRewind(model: NotebookSandbox, cell: Cell | null): string | undefined {
  const { sandbox } = model;
  if (!sandbox?.steps_kept) {
    return sandbox?.profile ? 'steps are off' : 'the kernel is not running';
  }
  if (stepBefore(model, cell)) {
    return model.canOperate ? undefined : 'wait for the operation under way';
  }
  if (!(cell instanceof CodeCell) || cell.model.executionCount === null) {
    return 'it has not run';
  }
  if (cell.node.dataset.cellwallStale) {
    return "it is not in the kernel's state";
  }
  return sandbox.steps_note
    ? 'no step was taken before it'
    : `it is not among the last ${sandbox.steps_kept} cells that this kernel ran`;
}

export function offerRewinds(model: NotebookSandbox, parts: Parts): void {
  const buttons = new WeakMap<Cell, HTMLButtonElement>();

  function buttonOn(cell: Cell): HTMLButtonElement {
    const button = document.createElement('button');
    Object.assign(button, { type: 'button', className: 'cw-button cw-mod-icon cw-Rewind' });
    button.setAttribute('aria-label', REWIND);
    button.append(undoIcon.element({ tag: 'span', className: 'cw-icon' }));
    button.onclick = () => {
      const step = stepBefore(model, cell);
      return step && rewind(parts, model, step);
    };
    buttons.set(cell, button);
    return cell.node.appendChild(button);
  }

  model.changed.connect(() => {
    for (const cell of model.panel.content.widgets) {
      if (model.sandbox?.steps_kept && cell instanceof CodeCell && cell.model.executionCount !== null) {
        const [button, why] = [buttons.get(cell) ?? buttonOn(cell), whyNoRewind(model, cell)];
        button.disabled = !!why;
        button.title = why ? `Cannot rewind to before this cell: ${why}` : REWIND;
      } else {
        buttons.get(cell)?.remove();
        buttons.delete(cell);
      }
    }
  });
}
