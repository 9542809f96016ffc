/** Gives cells the output that came while their page was closed, and goes on doing so while they run. */

import { CodeCell, ICodeCellModel } from '@jupyterlab/cells';
import { NotebookActions } from '@jupyterlab/notebook';

import { Transcript } from '../api';
import { NotebookSandbox } from './model';
import { Playback, Transcripts } from './transcripts';

interface Followed {
  request: string;
  cell: ICodeCellModel;
  playback: Playback;
}

export function showUnseenOutput(model: NotebookSandbox, transcripts: Transcripts): void {
  const { content: notebook, context } = model.panel;
  const followed = new Map<string, Followed>();
  const met = new Set<string>();

  function begin(transcript: Transcript): void {
    const { request, cell_id: id, code, is_running: isRunning, changed } = transcript;
    const widget = notebook.widgets.find(each => each.model.id === id);
    // A file that was saved since has that output, unless the user cleared it.
    const isSaved = !isRunning && changed * 1000 <= Date.parse(context.contentsModel?.last_modified ?? '');
    if (!(widget instanceof CodeCell) || isSaved || context.model.collaborative) {
      return;
    }
    const cell = widget.model;
    const isRunHere = cell.executionState === 'running' && !followed.has(cell.id);
    if (cell.sharedModel.getSource() === code && !isRunHere) {
      cell.clearExecution();
      cell.trusted = true; // As for a cell that is run here: the host has filtered it.
      followed.set(cell.id, { request, cell, playback: new Playback(cell.outputs, transcript) });
    }
  }

  function take(transcript: Transcript): void {
    if (transcript.cell_id !== null && !met.has(transcript.request)) {
      met.add(transcript.request);
      begin(transcript);
    }
    for (const [id, { request, cell, playback }] of followed) {
      if (cell.isDisposed) {
        followed.delete(id);
        continue;
      }
      playback.take(transcript, request === transcript.request);
      if (request === transcript.request) {
        cell.executionCount = transcript.is_running ? null : transcript.count;
        cell.executionState = transcript.is_running ? 'running' : 'idle';
      }
    }
  }

  transcripts.heard.connect((_, news) => news.forEach(take));
  transcripts.ended.connect(() => {
    followed.forEach(({ cell }) => cell.isDisposed || (cell.executionState = 'idle'));
    followed.clear();
  });
  // The receiver is the model, so that this ends when the notebook closes.
  NotebookActions.executionScheduled.connect(
    (_, run) => run.notebook.model === notebook.model && followed.delete(run.cell.model.id),
    model
  );
}
