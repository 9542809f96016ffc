/**
 * Which execute request each cell's shown run came from.
 *
 * A prompt number cannot say, because the numbers begin again at every restart. The record is kept in the
 * browser tab's storage, so that it survives a reload and adds nothing to the notebook's file.
 */

import { NotebookPanel } from '@jupyterlab/notebook';
import { KernelMessage } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';

/** Of a cell that was reused: when it really ran, and for how long. */
interface Recorded {
  ran: number;
  seconds: number;
}

interface Run {
  request: string;
  count: number | null;
  recorded?: Recorded;
}

const keyOf = (path: string) => `cellwall-runs:${path}`;

export class ShownRuns {
  private _runs = new Map<string, Run>();
  /** By request, the cell that waits for its reply. */
  private _waiting = new Map<string, string>();
  private _endedAt = new Map<string, number>();

  constructor(
    private _panel: NotebookPanel,
    private _isWanted: () => boolean
  ) {
    const { context, sessionContext } = _panel;
    this._load();
    const follow = () => {
      this._waiting.clear();
      sessionContext.session?.kernel?.anyMessage.connect((_, { msg }) => this._hear(msg), this);
    };
    follow();
    sessionContext.kernelChanged.connect(follow, this);
    context.pathChanged.connect(() => this.copyTo(context.localPath), this);
    _panel.disposed.connect(() => Signal.clearData(this));
  }

  /** Undefined if this tab did not make the run with that number. */
  requestOf(cell: string, count: number): string | undefined {
    const run = this._runs.get(cell);
    return run?.count === count ? run.request : undefined;
  }

  recordOf(cell: string, count: number): Recorded | undefined {
    const run = this._runs.get(cell);
    return run?.count === count ? run.recorded : undefined;
  }

  /** Whether the cell's run ended after this moment of `performance.now()`. */
  ranSince(cell: string, moment: number): boolean {
    return (this._endedAt.get(cell) ?? -1) >= moment;
  }

  copyTo(path: string): void {
    if (this._runs.size) {
      try {
        sessionStorage.setItem(keyOf(path), JSON.stringify([...this._runs]));
      } catch {
        // The storage is full or forbidden. After a reload, prompt numbers alone decide.
      }
    }
  }

  private _load(): void {
    try {
      const stored = sessionStorage.getItem(keyOf(this._panel.context.localPath));
      this._runs = new Map(JSON.parse(stored ?? '[]') as [string, Run][]);
    } catch {
      // As in `copyTo`.
    }
  }

  private _hear(msg: KernelMessage.IMessage): void {
    const { cellId } = msg.metadata;
    if (msg.header.msg_type === 'execute_request' && typeof cellId === 'string' && this._isWanted()) {
      this._waiting.set(msg.header.msg_id, cellId);
    } else if (KernelMessage.isExecuteReplyMsg(msg)) {
      const request = msg.parent_header.msg_id;
      const cell = this._waiting.get(request);
      if (cell !== undefined) {
        this._waiting.delete(request);
        const { recorded } = (msg.metadata.cellwall ?? {}) as { recorded?: Recorded };
        this._runs.set(cell, { request, count: msg.content.execution_count, recorded });
        this._endedAt.set(cell, performance.now());
        this.copyTo(this._panel.context.localPath);
      }
    }
  }
}
