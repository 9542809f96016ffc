/** Below a notebook: what an agent runs in its kernel. Above it: that an agent has restored the kernel. */

import { OutputArea } from '@jupyterlab/outputarea';
import { ReactWidget } from '@jupyterlab/ui-components';
import { BoxLayout, Widget } from '@lumino/widgets';
import React, { useEffect, useLayoutEffect, useRef } from 'react';

import { rewind } from '../actions/steps';
import { Step } from '../api';
import { Icon, TextButton } from '../controls';
import { restoreIcon } from '../icons';
import { NotebookSandbox } from '../notebook/model';
import { Transcripts } from '../notebook/transcripts';
import { Parts } from '../parts';
import { count } from '../wording';
import { AgentRun, AgentRuns } from './runs';

const BAR_HEIGHT = 36;
const OPEN_HEIGHT = 280;

interface Props {
  model: NotebookSandbox;
  parts: Parts;
}

function insert({ panel }: NotebookSandbox, run: AgentRun): void {
  const place = panel.content.activeCellIndex + 1;
  // With no outputs, it is plain that the person has not run it.
  panel.model?.sharedModel.insertCell(place, { cell_type: 'code', source: run.code });
  panel.content.activeCellIndex = place;
  void panel.content.scrollToItem(place).catch(() => undefined);
}

function undo({ model, parts }: Props, step: Step): Promise<void> {
  const later = Number(step.undo) - 1;
  const warning = `This also takes back the ${later} ${later > 1 ? 'cells or calls' : 'cell or call'} that came after it.`;
  return rewind(parts, model, step, later ? warning : undefined);
}

function Outputs({ model, run }: { model: NotebookSandbox; run: AgentRun }): JSX.Element {
  const host = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const area = new OutputArea({ model: run.outputs, rendermime: model.panel.content.rendermime });
    if (host.current?.isConnected) {
      Widget.attach(area, host.current);
    }
    return () => {
      // React may already have taken its node out of the page, and Lumino would then refuse to detach it.
      area.clearFlag(Widget.Flag.IsAttached);
      area.dispose();
    };
  }, [model, run]);
  return <div ref={host} />;
}

function Run({ run, ...props }: Props & { run: AgentRun }): JSX.Element {
  const { model } = props;
  const step = model.steps.find(each => each.undo && run.count && each.before_cell === run.count);
  const name = `agent's cell [${run.count ?? ' '}]`;
  return (
    <li className="cw-Agent-run" aria-label={name}>
      <span className="cw-Agent-prompt">Agent [{run.isRunning ? '*' : (run.count ?? ' ')}]</span>
      <div className="cw-Agent-body">
        <pre>{run.code}</pre>
        <Outputs model={model} run={run} />
      </div>
      <TextButton label="Insert" subject={name} onClick={() => insert(model, run)} />
      <TextButton
        label="Undo"
        subject={name}
        disabled={!step || !model.canOperate || model.sandbox?.state === 'busy'}
        onClick={() => step && undo(props, step)}
      />
    </li>
  );
}

function List({ runs, ...props }: Props & { runs: AgentRuns }): JSX.Element {
  const list = useRef<HTMLOListElement>(null);
  const newest = runs.all.at(-1);
  useLayoutEffect(() => {
    const last = list.current?.lastElementChild;
    if (last instanceof HTMLElement) {
      list.current?.scrollTo({ top: last.offsetTop });
    }
  }, [newest, newest?.isRunning]);
  return (
    <ol ref={list}>
      {runs.all.map(run => (
        <Run key={run.request} run={run} {...props} />
      ))}
    </ol>
  );
}

class Tray extends ReactWidget {
  private _isOpen = true;

  constructor(
    private _props: Props,
    private _runs: AgentRuns
  ) {
    super();
    this._fit();
    _runs.changed.connect(() => this.update(), this);
    _props.model.changed.connect(() => this.update(), this);
  }

  protected render(): JSX.Element {
    const runs = this._runs;
    const toggle = () => {
      this._isOpen = !this._isOpen;
      this._fit();
    };
    return (
      <section className="cw-Agent" aria-label="Agent's cells">
        <header className="cw-Resume">
          <span className="cw-Resume-text">
            An agent{' '}
            {runs.all.some(run => run.isRunning)
              ? 'is running a cell'
              : `ran ${count(runs.all.length, 'cell')}`}{' '}
            in this kernel.
          </span>
          <TextButton label={this._isOpen ? 'Hide' : 'Show'} onClick={toggle} />
          <TextButton label="Clear" onClick={() => runs.clear()} />
        </header>
        {this._isOpen && <List runs={runs} {...this._props} />}
      </section>
    );
  }

  private _fit(): void {
    BoxLayout.setSizeBasis(this, this._isOpen ? OPEN_HEIGHT : BAR_HEIGHT);
    this.update();
  }
}

function showNotice(model: NotebookSandbox): void {
  let shown: { bar: ReactWidget; text: string } | undefined;
  model.changed.connect(() => {
    const text = model.sandbox?.notice ?? undefined;
    if (shown?.text !== text) {
      shown?.bar.dispose();
      shown = undefined;
      if (text) {
        const bar = ReactWidget.create(
          <section className="cw-Resume" role="alert" aria-label="An agent's restore" title={text}>
            <Icon icon={restoreIcon} />
            <span className="cw-Resume-text">{text}</span>
          </section>
        );
        bar.node.style.minHeight = `${BAR_HEIGHT}px`;
        BoxLayout.setSizeBasis(bar, BAR_HEIGHT);
        model.panel.contentHeader.addWidget(bar);
        shown = { bar, text };
      }
    }
  });
}

export function showAgent(model: NotebookSandbox, parts: Parts, transcripts: Transcripts): void {
  const runs = new AgentRuns(model, transcripts);
  let tray: Tray | undefined;
  runs.changed.connect(() => {
    if (runs.all.length && !tray) {
      tray = new Tray({ model, parts }, runs);
      (model.panel.layout as BoxLayout).addWidget(tray);
    } else if (!runs.all.length) {
      tray?.dispose();
      tray = undefined;
    }
  });
  showNotice(model);
}
