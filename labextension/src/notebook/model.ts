/** One open notebook's sandbox, checkpoints and artifacts. */

import { NotebookPanel } from '@jupyterlab/notebook';
import { Throttler } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { Artifact, Checkpoint, Sandbox, Step } from '../api';
import { PendingChanges } from '../changes/model';
import { Monitor, SandboxEvent } from '../monitor';
import { Parts } from '../parts';
import { Refresher } from '../refresher';
import { Permissions } from '../requests/model';
import { reason } from '../wording';
import { ShownRuns } from './runs';

const STORE_EVENTS =
  /^(started|ended|artifacts|restored|notebook_renamed|granted|applied|discarded|reverted|checkpoint.*)$/;
const STEP_EVENTS = /^(started|ended|steps|undone|restored|lost|cell_finished)$/;

export class NotebookSandbox {
  /** Oldest first, and null until they are known. */
  checkpoints: Checkpoint[] | null = null;
  artifacts: Artifact[] | null = null;
  steps: Step[] = [];
  error: string | null = null;
  /** What this page has asked of the sandbox, and still waits for. */
  operation: string | null = null;
  readonly changed = new Signal<this, void>(this);
  readonly runs: ShownRuns;
  readonly permissions: Permissions;
  readonly changes: PendingChanges;
  private _refresher = new Refresher(() => this._load());
  private _stepRefresher = new Refresher(() => this._loadSteps());
  private _stepsSoon = new Throttler(() => this.reloadSteps(), { limit: 200, edge: 'trailing' });
  private _stepsFor: string | undefined;
  private _loadedFor: string | null = null;
  private _isShown = false;

  constructor(
    readonly panel: NotebookPanel,
    private _parts: Parts
  ) {
    const { monitor, preferences, app } = _parts;
    this.runs = new ShownRuns(panel, () => this.isSandboxed);
    this.permissions = new Permissions(this, _parts);
    this.changes = new PendingChanges(this, _parts);
    const update = () => this._update();
    const look = () => {
      update();
      void monitor.refresh();
    };
    monitor.changed.connect(update, this);
    monitor.heard.connect((sender, event) => this._hear(sender, event), this);
    preferences.changed.connect(update, this);
    app.serviceManager.kernelspecs.specsChanged.connect(look, this);
    panel.sessionContext.kernelChanged.connect(look, this);
    panel.context.pathChanged.connect(update, this);
    panel.disposed.connect(() => Signal.clearData(this));
    void panel.context.ready.then(look);
  }

  /** By the running kernel, or else by the one that the notebook's file names. */
  get isSandboxed(): boolean {
    const saved = this.panel.model?.getMetadata('kernelspec') as { name?: string } | undefined;
    const name = this.panel.sessionContext.session?.kernel?.name ?? saved?.name ?? '';
    const metadata = this._parts.app.serviceManager.kernelspecs.specs?.kernelspecs[name]?.metadata;
    return (metadata?.kernel_provisioner as { provisioner_name?: string })?.provisioner_name === 'cellwall';
  }

  get sandbox(): Sandbox | undefined {
    const id = this.panel.sessionContext.session?.kernel?.id;
    return this._parts.monitor.sandboxes.find(each => each.id === id);
  }

  get canOperate(): boolean {
    return !!this.sandbox?.profile && !this.operation;
  }

  get path(): string {
    return this.panel.context.localPath;
  }

  /** Whether the side panel shows this notebook. Only then are its artifacts and changes fetched. */
  get isShown(): boolean {
    return this._isShown;
  }

  set isShown(shown: boolean) {
    const isNew = shown && !this._isShown;
    this._isShown = shown;
    if (isNew) {
      void this.changes.reload();
      void this.reload();
    }
  }

  reload(): Promise<void> {
    return this.isSandboxed ? this._refresher.run() : Promise.resolve();
  }

  reloadSteps(): Promise<void> {
    return this._stepRefresher.run();
  }

  async during<T>(operation: string, work: Promise<T>): Promise<T> {
    this.operation = operation;
    this.changed.emit();
    try {
      return await work;
    } finally {
      await Promise.all([this.reload(), this.reloadSteps(), this._parts.monitor.refresh()]);
      this.operation = null;
      this.changed.emit();
    }
  }

  /** Not always this notebook: it may be a link, or use the kernel of another. */
  private get _owner(): string {
    return this.sandbox?.notebook ?? this.path;
  }

  private _update(): void {
    if (this.isSandboxed && this._loadedFor !== this._owner) {
      this._loadedFor = this._owner;
      void this.reload();
    }
    if (this._stepsFor !== this.sandbox?.id) {
      this._stepsFor = this.sandbox?.id;
      void this.reloadSteps();
    }
    this.changed.emit();
  }

  private _hear(_: Monitor, { event, sandbox, notebook }: SandboxEvent): void {
    if (STORE_EVENTS.test(event) && (notebook === this._owner || sandbox === this.sandbox?.id)) {
      void this.reload();
    }
    if (STEP_EVENTS.test(event) && sandbox === this.sandbox?.id) {
      void this._stepsSoon.invoke();
    }
  }

  private async _loadSteps(): Promise<void> {
    const sandbox = this.sandbox;
    // One that is starting has none.
    this.steps = sandbox?.steps_kept ? await this._parts.api.steps(sandbox.id).catch(() => []) : [];
    this.changed.emit();
  }

  private async _load(): Promise<void> {
    const { api } = this._parts;
    try {
      [this.checkpoints, this.artifacts] = await Promise.all([
        api.checkpoints(this._owner),
        this._isShown ? api.artifacts(this._owner) : this.artifacts
      ]);
      this.error = null;
    } catch (error) {
      this.error = reason(error);
      this._loadedFor = null; // So that the next poll tries again.
    }
    this.changed.emit();
  }
}
