/** The toolbar badge of a sandboxed notebook. */

import { ReactWidget } from '@jupyterlab/ui-components';
import React from 'react';

import { Icon, MemoryMeter } from '../controls';
import { sandboxIcon, sleepIcon } from '../icons';
import * as wording from '../wording';
import { NotebookSandbox } from './model';

export class Badge extends ReactWidget {
  constructor(
    private _model: NotebookSandbox,
    private _onClick: () => void
  ) {
    super();
    this.addClass('cw-Badge');
    // As a spacer it takes the room that is left, and never pushes Jupyter's own items into the overflow.
    this.addClass('jp-Toolbar-spacer');
    _model.changed.connect(() => this.update(), this);
  }

  protected render(): JSX.Element | null {
    const sandbox = this._model.sandbox;
    if (!sandbox) {
      return null;
    }
    const limit = wording.isAwake(sandbox) ? sandbox.profile?.memory : undefined;
    const memory = limit && `${wording.size(sandbox.memory_used)} of ${wording.size(limit)}`;
    const changes = sandbox.changes ?? 0;
    const pending = changes > 0 && wording.count(changes, 'pending change');
    const facts = [
      wording.backend(sandbox),
      wording.network(sandbox),
      memory,
      pending,
      wording.outlook(sandbox)
    ];
    const label = `Sandbox: ${facts.filter(Boolean).join(', ')}`;
    return (
      <button
        type="button"
        className="cw-Badge-pill"
        data-state={sandbox.move ? 'moving' : sandbox.state}
        data-changes={changes > 0}
        aria-label={label}
        title={[label, sandbox.caveat, sandbox.lost?.message].filter(Boolean).join('\n')}
        onClick={this._onClick}
      >
        <Icon icon={sandbox.state === 'hibernated' ? sleepIcon : sandboxIcon} />
        <span className="cw-Badge-backend">{wording.backend(sandbox)}</span>
        {pending && (
          <span className="cw-Badge-changes">
            {changes.toLocaleString(undefined, { notation: 'compact' })}
            <span className="cw-Badge-noun"> {changes === 1 ? 'change' : 'changes'}</span>
          </span>
        )}
        <span className="cw-Badge-network" data-open={Boolean(sandbox.network?.length)}>
          {wording.network(sandbox, 1)}
        </span>
        {limit && (
          <span className="cw-Badge-memory">
            <MemoryMeter used={sandbox.memory_used} limit={limit} />
            <span>
              {wording.size(sandbox.memory_used)}
              <span className="cw-Badge-limit"> of {wording.size(limit)}</span>
            </span>
          </span>
        )}
        <span className="cw-Badge-state">{wording.outlook(sandbox)}</span>
      </button>
    );
  }
}
