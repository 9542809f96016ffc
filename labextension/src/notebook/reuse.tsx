/** "Restart and Run from First Change": its toolbar button, and the mark on each cell that was reused. */

import { CodeCell } from '@jupyterlab/cells';
import { NotebookActions } from '@jupyterlab/notebook';
import { ReactWidget } from '@jupyterlab/ui-components';
import React from 'react';

import { Icon } from '../controls';
import { reuseIcon } from '../icons';
import { Parts } from '../parts';
import { duration, moment } from '../wording';
import { NotebookSandbox } from './model';

export const RUN_FROM_CHANGE = 'Restart and Run from First Change';
const TARGET = 'cellwall.reuse.v1';

export async function runFromFirstChange({ app }: Parts, { panel }: NotebookSandbox): Promise<void> {
  const { content, sessionContext } = panel;
  app.shell.activateById(panel.id);
  if (await app.commands.execute('notebook:restart-kernel')) {
    const tags = content.widgets.map(({ model }) => [model.id, model.getMetadata('tags') as unknown]);
    const fields = { target_name: TARGET, tags: Object.fromEntries(tags) as unknown };
    await sessionContext.session?.kernel?.requestCommInfo(fields);
    await NotebookActions.runAll(content, sessionContext);
  }
}

export class ReuseButton extends ReactWidget {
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
    return model.isSandboxed ? (
      <button
        type="button"
        className="cw-button"
        aria-label={RUN_FROM_CHANGE}
        title={`${RUN_FROM_CHANGE}: unchanged first cells are answered from the last such run`}
        disabled={!model.canOperate}
        onClick={() => void runFromFirstChange(this._parts, model)}
      >
        <Icon icon={reuseIcon} />
      </button>
    ) : null;
  }
}

export function markReusedCells(model: NotebookSandbox): void {
  model.changed.connect(() => {
    for (const cell of model.panel.content.widgets) {
      const count = cell instanceof CodeCell ? cell.model.executionCount : null;
      const recorded = count === null ? undefined : model.runs.recordOf(cell.model.id, count);
      if (recorded) {
        const saved = recorded.seconds < 0.1 ? '' : `, which saved ${duration(recorded.seconds)}`;
        cell.node.dataset.cellwallReused = `Reused from the run at ${moment(recorded.ran)}${saved}.`;
      } else {
        delete cell.node.dataset.cellwallReused;
      }
    }
  });
  // The receiver is the model, so that this ends when the notebook closes.
  NotebookActions.executionScheduled.connect((_, { cell }) => delete cell.node.dataset.cellwallReused, model);
}
