/** The open requests and the grants of one notebook's sandbox, as the server lists them. */

import { KernelMessage } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';

import { Grant, GrantRequest } from '../api';
import { SandboxEvent } from '../monitor';
import type { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { Refresher } from '../refresher';
import { reason } from '../wording';

const EVENTS = /^(started|restored|request|answered|granted|revoked)$/;

function idsIn(reply: KernelMessage.IMessage): string[] {
  const { requests } = (reply.metadata.cellwall ?? {}) as { requests?: { id: string }[] };
  return requests?.map(each => each.id) ?? [];
}

export class Permissions {
  requests: GrantRequest[] = [];
  grants: Grant[] = [];
  error: string | null = null;
  /** The sandbox that these belong to. Ids mean nothing to another. */
  sandbox: string | undefined;
  private _refresher = new Refresher(() => this._load());
  /** By message id, the cell that waits for its reply. */
  private _waiting = new Map<string, string>();
  /** By cell, the requests of its last run, if this page made that run. */
  private _asked = new Map<string, string[]>();

  constructor(
    private _model: NotebookSandbox,
    private _parts: Parts
  ) {
    const { sessionContext, disposed } = _model.panel;
    const follow = () =>
      sessionContext.session?.kernel?.anyMessage.connect((_, { msg }) => this._hearKernel(msg), this);
    follow();
    sessionContext.kernelChanged.connect(follow, this);
    _parts.monitor.heard.connect((_, event) => this._hearServer(event), this);
    _parts.monitor.changed.connect(() => this._followSandbox(), this);
    disposed.connect(() => Signal.clearData(this));
  }

  of(cell: string): GrantRequest[] {
    const asked = this._asked.get(cell);
    return this.requests.filter(each =>
      // A server may begin to listen after its cell has ended.
      asked && !each.is_waiting && each.kind !== 'port' ? asked.includes(each.id) : each.cell_id === cell
    );
  }

  reload(): Promise<void> {
    return this._refresher.run();
  }

  private _followSandbox(): void {
    const { sandbox } = this._model;
    // One that is starting names no project and has no grants.
    const id = sandbox?.project ? sandbox.id : undefined;
    if (id !== this.sandbox) {
      [this.sandbox, this.requests, this.grants] = [id, [], []];
      this._model.changed.emit();
      void this.reload();
    } else if (this.error) {
      void this.reload();
    }
  }

  private _hearServer({ event, sandbox }: SandboxEvent): void {
    // Another kernel of the project may have changed what is remembered for all.
    if (EVENTS.test(event) && (sandbox === this.sandbox || event === 'granted' || event === 'revoked')) {
      void this.reload();
    }
  }

  private _hearKernel(msg: KernelMessage.IMessage): void {
    const { cellId } = msg.metadata;
    if (msg.header.msg_type === 'execute_request' && typeof cellId === 'string' && this._model.isSandboxed) {
      this._waiting.set(msg.header.msg_id, cellId);
      this._asked.set(cellId, []);
      if (this.requests.length) {
        this._model.changed.emit();
      }
    } else if (KernelMessage.isExecuteReplyMsg(msg)) {
      const cell = this._waiting.get(msg.parent_header.msg_id);
      this._waiting.delete(msg.parent_header.msg_id);
      if (cell !== undefined && idsIn(msg).length) {
        this._asked.set(cell, idsIn(msg));
        void this.reload();
      }
    }
  }

  private async _load(): Promise<void> {
    const { api } = this._parts;
    const id = this.sandbox;
    try {
      const loaded = id ? await Promise.all([api.requests(id), api.grants(id)]) : null;
      if (loaded && id === this.sandbox) {
        [this.requests, this.grants] = loaded;
      }
      this.error = null;
    } catch (error) {
      this.error = reason(error);
    }
    this._model.changed.emit();
  }
}
