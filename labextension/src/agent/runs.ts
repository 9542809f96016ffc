/** The cells that agents run in a notebook's kernel, with their outputs, as they pass on the kernel's channel. */

import { IOutput } from '@jupyterlab/nbformat';
import { NotebookPanel } from '@jupyterlab/notebook';
import { OutputAreaModel } from '@jupyterlab/outputarea';
import { KernelMessage } from '@jupyterlab/services';
import { Signal } from '@lumino/signaling';

/** The host writes this into the header of an agent's request. A cell cannot choose its outputs' parent. */
const AGENT = 'cellwall-agent';
const MOST = 50;

export class AgentRun {
  readonly outputs = new OutputAreaModel({ trusted: true });
  isRunning = true;
  private _displays = new Map<string, number>();

  constructor(
    readonly request: string,
    readonly code: string,
    /** Null once the kernel has restarted, when the numbers begin again. */
    public count: number | null
  ) {}

  take(msg: KernelMessage.IIOPubMessage): void {
    const type = msg.header.msg_type;
    const display = (msg.content as { transient?: { display_id?: string } }).transient?.display_id ?? '';
    if (KernelMessage.isStatusMsg(msg)) {
      this.isRunning = msg.content.execution_state === 'busy';
    } else if (KernelMessage.isClearOutputMsg(msg)) {
      this.outputs.clear(msg.content.wait);
      this._displays.clear();
    } else if (type === 'update_display_data' && this._displays.has(display)) {
      const output = { ...msg.content, output_type: 'display_data' } as IOutput;
      this.outputs.set(this._displays.get(display) ?? 0, output);
    } else if (/^(stream|display_data|execute_result|error)$/.test(type)) {
      const length = this.outputs.add({ ...msg.content, output_type: type });
      if (display) {
        this._displays.set(display, length - 1);
      }
    }
  }
}

export class AgentRuns {
  /** Oldest first. */
  readonly all: AgentRun[] = [];
  readonly changed = new Signal<this, void>(this);

  constructor({ sessionContext, disposed }: NotebookPanel, isWanted: () => boolean) {
    sessionContext.iopubMessage.connect(
      (_, msg) => isWanted() && this._hear(msg as KernelMessage.IIOPubMessage),
      this
    );
    sessionContext.kernelChanged.connect(() => this._end(), this);
    sessionContext.statusChanged.connect((_, status) => /restarting|dead/.test(status) && this._end(), this);
    disposed.connect(() => Signal.clearData(this));
  }

  clear(): void {
    this.all.length = 0;
    this.changed.emit();
  }

  private _end(): void {
    this.all.forEach(run => Object.assign(run, { isRunning: false, count: null }));
    this.changed.emit();
  }

  private _hear(msg: KernelMessage.IIOPubMessage): void {
    const { username, msg_id } = msg.parent_header as Partial<KernelMessage.IHeader>;
    if (username !== AGENT || !msg_id) {
      return;
    }
    const run = this.all.find(each => each.request === msg_id);
    if (!run && KernelMessage.isExecuteInputMsg(msg)) {
      this.all.push(new AgentRun(msg_id, msg.content.code, msg.content.execution_count));
      this.all.splice(0, this.all.length - MOST);
    }
    run?.take(msg);
    this.changed.emit();
  }
}
