/** Marks the cells whose shown run is not part of the kernel's state, after a restore or a loss. */

import { CodeCell } from '@jupyterlab/cells';
import { NotebookActions } from '@jupyterlab/notebook';

import { Preferences } from '../preferences';
import { NotebookSandbox } from './model';

const NOTE = "No longer in the kernel's state. Run the cell again to bring it back.";

export function markStaleCells(model: NotebookSandbox, preferences: Preferences): void {
  const notebook = model.panel.content;
  model.changed.connect(() => {
    const inState = preferences.isOn('markStaleCells') ? model.sandbox?.cells_in_state : null;
    for (const cell of notebook.widgets) {
      const count = cell instanceof CodeCell ? cell.model.executionCount : null;
      if (inState && count !== null && inState[cell.model.id] !== count) {
        cell.node.dataset.cellwallStale = NOTE;
      } else {
        delete cell.node.dataset.cellwallStale;
      }
    }
  });
  // The receiver is the model, so that this ends when the notebook closes.
  NotebookActions.executionScheduled.connect((_, { cell }) => delete cell.node.dataset.cellwallStale, model);
}
