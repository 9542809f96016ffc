/** Follows the cells that this page did not run: an agent's, and those of a page that has been closed. */

import { IOutput } from '@jupyterlab/nbformat';
import { IOutputAreaModel } from '@jupyterlab/outputarea';
import { KernelMessage } from '@jupyterlab/services';
import { Throttler } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { Api, Transcript } from '../api';
import { Refresher } from '../refresher';
import { NotebookSandbox } from './model';

const CUT = '[Cellwall did not keep the start of this output.]\n';
const NEWS = /^(execute_.*|stream|.*display_data|error|clear_output|status)$/;

/** Puts one transcript's outputs in an area, as they come. */
export class Playback {
  private _displays = new Map<string, number[]>();

  constructor(
    private _area: IOutputAreaModel,
    first: Transcript
  ) {
    if (first.is_cut) {
      _area.add({ output_type: 'stream', name: 'stderr', text: CUT });
    }
  }

  /** Any transcript's, since a cell may update what an earlier one displayed. */
  take({ outputs }: Transcript, isOwn: boolean): void {
    const area = this._area;
    for (const { type, content } of outputs) {
      const display = (content.transient as { display_id?: string } | undefined)?.display_id;
      const places = this._displays.get(display ?? '') ?? [];
      if (type === 'update_display_data') {
        const output = { ...content, output_type: 'display_data' } as IOutput;
        places.filter(place => place < area.length).forEach(place => area.set(place, output));
      } else if (isOwn && type === 'clear_output') {
        area.clear(content.wait === true);
        this._displays.clear();
      } else if (isOwn) {
        area.add({ ...content, output_type: type });
        if (display) {
          this._displays.set(display, [...places, area.length - 1]);
        }
      }
    }
  }
}

export class Transcripts {
  /** Oldest first. A transcript is whole the first time, and afterwards has only what is new. */
  readonly heard = new Signal<this, Transcript[]>(this);
  /** The kernel has gone or restarted, and its cells with it. */
  readonly ended = new Signal<this, void>(this);
  private _cursor: string | undefined;
  private _isBehind = true;
  private _refresher = new Refresher(() => this._load());

  constructor(
    private _model: NotebookSandbox,
    private _api: Api
  ) {
    const { sessionContext: context, disposed } = _model.panel;
    const soon = new Throttler(() => this._refresher.run(), { limit: 100, edge: 'trailing' });
    const look = () => void soon.invoke().catch(() => undefined);
    context.iopubMessage.connect((_, { header, parent_header: parent }) => {
      const { session, msg_type } = parent as Partial<KernelMessage.IHeader>;
      const isAnothers = msg_type === 'execute_request' && session !== context.session?.kernel?.clientId;
      return isAnothers && NEWS.test(header.msg_type) && look();
    }, this);
    context.connectionStatusChanged.connect((_, status) => status === 'connected' && look(), this);
    context.kernelChanged.connect(() => {
      this._isBehind = true;
      this.ended.emit();
    }, this);
    context.statusChanged.connect((_, status) => /restarting|dead/.test(status) && this.ended.emit(), this);
    _model.changed.connect(() => this._isBehind && look(), this);
    disposed.connect(() => {
      soon.dispose();
      Signal.clearData(this);
    });
  }

  private async _load(): Promise<void> {
    const { sandbox, panel } = this._model;
    // One that is starting has no profile.
    this._isBehind = !sandbox?.profile || !panel.context.isReady;
    if (!sandbox || this._isBehind) {
      return;
    }
    const answer = await this._api.transcripts(sandbox.id, this._cursor).catch(() => null);
    this._isBehind = !answer || sandbox.id !== this._model.sandbox?.id;
    if (answer && !this._isBehind) {
      this._cursor = answer.cursor;
      const own = panel.sessionContext.session?.kernel?.clientId;
      this.heard.emit(answer.cells.filter(each => each.session !== own));
    }
  }
}
