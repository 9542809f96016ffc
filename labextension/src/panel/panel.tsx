/** The side panel: the current notebook's sandbox, then all the others. */

import { PathExt } from '@jupyterlab/coreutils';
import { ReactWidget } from '@jupyterlab/ui-components';
import { Message } from '@lumino/messaging';
import React from 'react';

import { sandboxIcon } from '../icons';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { Artifacts } from './artifacts';
import { Changes } from './changes';
import { Grants } from './grants';
import { Limits } from './limits';
import { Sandboxes } from './sandboxes';
import { Timeline } from './timeline';

function CurrentNotebook({ model, parts }: { model: NotebookSandbox; parts: Parts }) {
  const sandbox = model.sandbox;
  return (
    <>
      {!sandbox && !parts.monitor.error && (
        <p className="cw-note">
          Start this notebook's kernel to see pending changes, or to create or restore a sandbox checkpoint.
        </p>
      )}
      {sandbox?.lost && <p className="cw-alert">{sandbox.lost.message}</p>}
      {model.changes.sandbox && <Changes model={model} parts={parts} />}
      <Timeline model={model} parts={parts} />
      {model.permissions.sandbox && <Grants model={model} parts={parts} />}
      <Artifacts model={model} parts={parts} />
      {sandbox?.profile && <Limits sandbox={sandbox} profile={sandbox.profile} parts={parts} />}
    </>
  );
}

export class SandboxPanel extends ReactWidget {
  private _model: NotebookSandbox | null = null;

  constructor(private _parts: Parts) {
    super();
    this.id = 'cellwall-panel';
    this.title.icon = sandboxIcon;
    this.title.caption = 'Sandbox';
    this.addClass('cw-Panel');
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', 'Sandbox');
    _parts.monitor.changed.connect(() => this.update(), this);
  }

  set model(model: NotebookSandbox | null) {
    if (this._model) {
      this._model.isShown = false;
      this._model.changed.disconnect(this._onChange, this);
    }
    this._model = model;
    model?.changed.connect(this._onChange, this);
    this._onChange();
  }

  protected override onAfterShow(message: Message): void {
    super.onAfterShow(message);
    this._onChange();
    void this._parts.monitor.refresh();
  }

  protected override onAfterHide(message: Message): void {
    super.onAfterHide(message);
    this._onChange();
  }

  protected override onActivateRequest(): void {
    void this.renderPromise?.then(() => this.node.querySelector('button')?.focus());
  }

  protected render(): JSX.Element {
    const model = this._model?.isSandboxed ? this._model : null;
    const error = this._parts.monitor.error ?? model?.error;
    return (
      <>
        <h2 className="cw-Panel-title">{model ? PathExt.basename(model.path) : 'Sandbox'}</h2>
        {error && (
          <p className="cw-alert" role="alert">
            {error}
          </p>
        )}
        {model ? (
          <CurrentNotebook key={model.panel.id} model={model} parts={this._parts} />
        ) : (
          <p className="cw-note">
            Open a notebook with the Sandboxed Python kernel to see its sandbox checkpoints, artifacts and
            limits.
          </p>
        )}
        <Sandboxes parts={this._parts} />
      </>
    );
  }

  private _onChange = (): void => {
    if (this._model) {
      this._model.isShown = this.isVisible;
    }
    this.update();
  };
}
