/** Marks the cells whose shown run is not part of the kernel's state, after a restore or a loss. */

import { CodeCell, ICodeCellModel } from '@jupyterlab/cells';
import { NotebookActions } from '@jupyterlab/notebook';

import { Parts } from '../parts';
import { NotebookSandbox } from './model';

const NOTE = "No longer in the kernel's state. Run the cell again to bring it back.";

export function markStaleCells(model: NotebookSandbox, { monitor, preferences }: Parts): void {
  function isStale({ id, executionCount: count, executionState }: ICodeCellModel): boolean {
    const { sandbox, runs } = model;
    // The server's last answer cannot know of a run that is newer than the question.
    const isNewer = executionState === 'running' || runs.ranSince(id, monitor.askedAt);
    // Another tab may have run it since, which this one does not show.
    if (!sandbox?.cells_in_state || count === null || isNewer || sandbox.latest_in_state?.includes(id)) {
      return false;
    }
    const [shown, inState] = [runs.requestOf(id, count), sandbox.requests_in_state?.[id]];
    return sandbox.cells_in_state[id] !== count || (!!shown && !!inState && shown !== inState);
  }

  model.changed.connect(() => {
    // One failed poll says nothing about the kernel, so the marks stay.
    if (monitor.error) {
      return;
    }
    for (const cell of model.panel.content.widgets) {
      if (preferences.isOn('markStaleCells') && cell instanceof CodeCell && isStale(cell.model)) {
        cell.node.dataset.cellwallStale = NOTE;
      } else {
        delete cell.node.dataset.cellwallStale;
      }
    }
  });
  // The receiver is the model, so that this ends when the notebook closes.
  NotebookActions.executionScheduled.connect((_, { cell }) => delete cell.node.dataset.cellwallStale, model);
}
