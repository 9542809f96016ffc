/** Every sandbox of the server's user. */

import { PathExt } from '@jupyterlab/coreutils';
import { stopIcon } from '@jupyterlab/ui-components';
import React from 'react';

import { sleep, stop } from '../actions/sandboxes';
import { Sandbox } from '../api';
import { IconButton } from '../controls';
import { sleepIcon } from '../icons';
import { Parts } from '../parts';
import { isAwake, size, state } from '../wording';
import { Section } from './section';

const ORIGINS = { server: '', other_jupyter: 'another Jupyter', program: 'a program' };

function Row({ sandbox, parts }: { sandbox: Sandbox; parts: Parts }) {
  const session = [...parts.app.serviceManager.sessions.running()].find(
    each => each.kernel?.id === sandbox.id
  );
  const path = session?.type === 'notebook' ? session.path : sandbox.notebook;
  const title = path ? PathExt.basename(path) : `Sandbox ${sandbox.id.slice(0, 8)}`;
  const facts = [state(sandbox), isAwake(sandbox) && size(sandbox.memory_used), ORIGINS[sandbox.started_by]];
  return (
    <li className="cw-Item">
      <div className="cw-Item-head">
        <bdi className="cw-name" title={path ?? sandbox.id}>
          {title}
        </bdi>
        <span className="cw-actions">
          <IconButton
            label="Sleep"
            subject={path ?? title}
            icon={sleepIcon}
            disabled={!isAwake(sandbox)}
            onClick={() => sleep(parts, sandbox)}
          />
          <IconButton
            label="Stop"
            subject={path ?? title}
            icon={stopIcon}
            disabled={sandbox.started_by === 'other_jupyter'}
            onClick={() => stop(parts, sandbox, title)}
          />
        </span>
      </div>
      <div className="cw-detail">{facts.filter(Boolean).join(' · ')}</div>
    </li>
  );
}

export function Sandboxes({ parts }: { parts: Parts }): JSX.Element {
  const { sandboxes, error } = parts.monitor;
  return (
    <Section title="All sandboxes">
      {!sandboxes.length && !error && <p className="cw-note">No sandbox is running.</p>}
      <ul>
        {sandboxes.map(sandbox => (
          <Row key={sandbox.id} sandbox={sandbox} parts={parts} />
        ))}
      </ul>
    </Section>
  );
}
