/** The cells that agents have run in a notebook's kernel, with their outputs. */

import { OutputAreaModel } from '@jupyterlab/outputarea';
import { Signal } from '@lumino/signaling';

import { Transcript } from '../api';
import { NotebookSandbox } from '../notebook/model';
import { Playback, Transcripts } from '../notebook/transcripts';

const MOST = 50;

export class AgentRun {
  readonly outputs = new OutputAreaModel({ trusted: true });
  readonly request: string;
  readonly code: string;
  /** Null once the kernel has restarted, when the numbers begin again. */
  count: number | null = null;
  isRunning = true;
  private _playback: Playback;

  constructor(first: Transcript) {
    [this.request, this.code] = [first.request, first.code];
    this._playback = new Playback(this.outputs, first);
  }

  take(transcript: Transcript): void {
    const isOwn = transcript.request === this.request;
    this._playback.take(transcript, isOwn);
    if (isOwn) {
      [this.count, this.isRunning] = [transcript.count, transcript.is_running];
    }
  }
}

export class AgentRuns {
  /** Oldest first. */
  readonly all: AgentRun[] = [];
  readonly changed = new Signal<this, void>(this);
  private _met = new Set<string>();

  constructor(
    private _model: NotebookSandbox,
    transcripts: Transcripts
  ) {
    transcripts.heard.connect((_, news) => this._hear(news), this);
    transcripts.ended.connect(() => this._end(), this);
  }

  clear(): void {
    try {
      sessionStorage.setItem(this._key, this.all.at(-1)?.request ?? '');
    } catch {
      // The storage is full or forbidden, so a reload brings them back.
    }
    this.all.length = 0;
    this.changed.emit();
  }

  private get _key(): string {
    return `cellwall-tray-cleared:${this._model.sandbox?.id}`;
  }

  private _lastCleared(): string | null {
    try {
      return sessionStorage.getItem(this._key);
    } catch {
      return null;
    }
  }

  private _end(): void {
    this.all.forEach(run => Object.assign(run, { isRunning: false, count: null }));
    this.changed.emit();
  }

  private _hear(news: Transcript[]): void {
    const agents = news.filter(each => each.session === null);
    const cleared = this._lastCleared();
    const first = Math.max(agents.findIndex(each => each.request === cleared) + 1, agents.length - MOST);
    agents.forEach((transcript, index) => {
      if (index >= first && !this._met.has(transcript.request)) {
        this.all.push(new AgentRun(transcript));
      }
      this._met.add(transcript.request);
      this.all.forEach(run => run.take(transcript));
    });
    this.all.splice(0, this.all.length - MOST);
    this.changed.emit();
  }
}
