/** The list of sandboxes, kept fresh by the server's events, and by polling for memory and the idle clock. */

import { ServiceManager } from '@jupyterlab/services';
import { Poll, Throttler } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { Api, Sandbox } from './api';
import { Refresher } from './refresher';
import { reason } from './wording';

const SCHEMA_ID = 'urn:cellwall:event:v1';

export interface SandboxEvent {
  event: string;
  sandbox: string | null;
  notebook: string | null;
}

export class Monitor {
  sandboxes: Sandbox[] = [];
  error: string | null = null;
  /** When `sandboxes` was asked for, by `performance.now()`. It may know nothing of what happened since. */
  askedAt = 0;
  readonly changed = new Signal<this, void>(this);
  readonly heard = new Signal<this, SandboxEvent>(this);
  private _refresher = new Refresher(() => this._load());

  /** Nothing is asked of the server unless `isWanted`: a page of ordinary notebooks costs nothing. */
  constructor(
    private _api: Api,
    services: ServiceManager.IManager,
    private _isWanted: () => boolean
  ) {
    const soon = new Throttler(() => this.refresh(), { limit: 200, edge: 'trailing' });
    services.events.stream.connect((_, emission) => {
      if (emission.schema_id === SCHEMA_ID) {
        this.heard.emit(emission as unknown as SandboxEvent);
        void soon.invoke();
      }
    });
    new Poll({
      name: 'cellwall:sandboxes',
      frequency: { interval: 3000, max: 30_000, backoff: true },
      standby: 'when-hidden',
      factory: async () => {
        await this.refresh();
        if (this.error) {
          throw new Error(this.error); // So that the poll backs off.
        }
      }
    });
  }

  refresh(): Promise<void> {
    return this._isWanted() ? this._refresher.run() : Promise.resolve();
  }

  private async _load(): Promise<void> {
    try {
      const askedAt = performance.now();
      this.sandboxes = await this._api.sandboxes();
      this.askedAt = askedAt;
      this.error = null;
    } catch (error) {
      this.sandboxes = [];
      this.error = reason(error);
    }
    this.changed.emit();
  }
}
