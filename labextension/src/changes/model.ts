/** The pending changes that one notebook's sandbox sees. They are fetched only while the panel shows them. */

import { Throttler } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { Change } from '../api';
import type { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { Refresher } from '../refresher';
import { reason } from '../wording';

const EVENTS = /^(changes|applied|discarded|reverted|granted|revoked|undone|restored)$/;
/** No event tells of a conflict that another program makes, so a list up to this long is polled. */
const MOST_POLLED = 200;

export class PendingChanges {
  /** By path, and null until they are known. */
  list: Change[] | null = null;
  error: string | null = null;
  /** The sandbox that listed them. */
  sandbox: string | undefined;
  private _count: number | null | undefined;
  private _refresher = new Refresher(() => this._load());
  private _soon = new Throttler(() => this.reload(), { limit: 500, edge: 'trailing' });

  constructor(
    private _model: NotebookSandbox,
    private _parts: Parts
  ) {
    const { monitor, app } = _parts;
    const reloadSoon = () => void this._soon.invoke();
    monitor.heard.connect((_, { event, sandbox }) => {
      if (sandbox === this.sandbox && EVENTS.test(event)) {
        reloadSoon();
      }
    }, this);
    monitor.changed.connect(() => this._followSandbox(), this);
    app.serviceManager.contents.fileChanged.connect(reloadSoon, this);
    _model.panel.disposed.connect(() => Signal.clearData(this));
  }

  reload(): Promise<void> {
    return this._model.isShown ? this._refresher.run() : Promise.resolve();
  }

  private _followSandbox(): void {
    const { sandbox } = this._model;
    const count = sandbox?.changes;
    // One that is starting gives no count.
    const id = typeof count === 'number' ? sandbox?.id : undefined;
    if (id !== this.sandbox) {
      [this.sandbox, this.list, this.error] = [id, null, null];
      this._model.changed.emit();
      void this.reload();
    } else if (this.error || count !== this._count || (count && count <= MOST_POLLED)) {
      void this._soon.invoke();
    }
    this._count = count;
  }

  private async _load(): Promise<void> {
    const id = this.sandbox;
    try {
      const list = id ? await this._parts.api.changes(id) : null;
      if (id === this.sandbox) {
        this.list = list;
      }
      this.error = null;
    } catch (error) {
      this.error = reason(error);
    }
    this._model.changed.emit();
  }
}
