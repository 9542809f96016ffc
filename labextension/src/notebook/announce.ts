/** Where the server runs a page's cells, it sends no cell id. So the page tells the supervisor which is coming. */

import { PageConfig } from '@jupyterlab/coreutils';
import { NotebookActions } from '@jupyterlab/notebook';

import { Parts } from '../parts';
import { NotebookSandbox } from './model';

const TARGET = 'cellwall.cell.v1';
const NBMODEL = '@datalayer/jupyter-server-nbmodel:notebook-cell-executor';

export function announceCells(model: NotebookSandbox, { app }: Parts): void {
  const { content, sessionContext } = model.panel;
  // The receiver is the model, so that this ends when the notebook closes.
  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    const isServers = app.hasPlugin(NBMODEL) || PageConfig.getOption('serverSideExecution') === 'true';
    if (isServers && notebook === content && model.isSandboxed) {
      const fields = {
        target_name: TARGET,
        cell_id: cell.model.id,
        code: cell.model.sharedModel.getSource()
      };
      sessionContext.session?.kernel?.requestCommInfo(fields).catch(() => undefined);
    }
  }, model);
}
