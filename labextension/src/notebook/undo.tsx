/** Undo in the notebook itself: the toolbar's button, a button on each cell with a step, and the bar after a loss. */

import { Cell, CodeCell } from '@jupyterlab/cells';
import { ReactWidget } from '@jupyterlab/ui-components';
import { BoxLayout } from '@lumino/widgets';
import React from 'react';

import { nearestStep, rewind, undoLastCell, whereTo } from '../actions/steps';
import { Step } from '../api';
import { Icon, TextButton } from '../controls';
import { undoIcon } from '../icons';
import { Parts } from '../parts';
import { count } from '../wording';
import { NotebookSandbox } from './model';

const REWIND = 'Rewind to before this cell';
const BAR_HEIGHT = 36;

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
    const outcome = step ? `return the kernel to ${whereTo(step)}` : 'there is no step yet';
    return (
      <button
        type="button"
        className="cw-button cw-mod-icon"
        aria-label="Undo last cell"
        title={`Undo last cell: ${isBusy ? 'wait for the running cell, or interrupt it' : outcome}`}
        disabled={!step || isBusy || !model.canOperate}
        onClick={() => void undoLastCell(this._parts, model)}
      >
        <Icon icon={undoIcon} />
      </button>
    );
  }
}

/** The state from just before the run that the cell shows. */
export function stepBefore(model: NotebookSandbox, cell: Cell | null): Step | undefined {
  const shown = cell instanceof CodeCell ? cell.model.executionCount : null;
  return model.steps.find(each => each.before_cell_id === cell?.model.id && each.before_cell === shown);
}

export function offerRewinds(model: NotebookSandbox, parts: Parts): void {
  const buttons = new WeakMap<Cell, HTMLButtonElement>();

  function buttonOn(cell: Cell): HTMLButtonElement {
    const button = document.createElement('button');
    Object.assign(button, { type: 'button', className: 'cw-button cw-mod-icon cw-Rewind', title: REWIND });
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
      if (stepBefore(model, cell)) {
        (buttons.get(cell) ?? buttonOn(cell)).disabled = !model.canOperate;
      } else {
        buttons.get(cell)?.remove();
        buttons.delete(cell);
      }
    }
  });
}

export function offerUndoAfterLoss(model: NotebookSandbox, parts: Parts): void {
  let isLost = false;
  let shown: { bar: ReactWidget; step: string } | null = null;

  function render(step: Step): JSX.Element {
    const further = step.undo === 1 ? '' : `, ${count(step.undo ?? 0, 'cell')} back`;
    const dismiss = () => {
      isLost = false;
      update();
    };
    return (
      <section className="cw-Resume" aria-label="Lost variables">
        <Icon icon={undoIcon} />
        <span className="cw-Resume-text">
          The kernel lost its variables. They were kept {whereTo(step)}
          {further}.
        </span>
        <TextButton
          primary
          label="Bring them back"
          onClick={() => model.canOperate && rewind(parts, model, step)}
        />
        <TextButton label="Dismiss" onClick={dismiss} />
      </section>
    );
  }

  function update(): void {
    const step = isLost ? nearestStep(model) : undefined;
    const offered = step?.is_blank ? undefined : step;
    if (shown?.step !== offered?.id) {
      shown?.bar.dispose();
      shown = offered ? { bar: ReactWidget.create(render(offered)), step: offered.id } : null;
      if (shown) {
        shown.bar.node.style.minHeight = `${BAR_HEIGHT}px`;
        BoxLayout.setSizeBasis(shown.bar, BAR_HEIGHT);
        model.panel.contentHeader.addWidget(shown.bar);
      }
    }
  }

  parts.monitor.heard.connect((_, { event, sandbox }) => {
    if (sandbox === model.sandbox?.id && /^(lost|undone|restored|ended)$/.test(event)) {
      isLost = event === 'lost';
    }
  }, model);
  model.changed.connect(update);
}
