/** What a notebook's cells have asked for, and what they were given. */

import React, { useState } from 'react';

import { grantByName, openPort, trust, withdraw } from '../actions/grants';
import { Grant } from '../api';
import { TextButton } from '../controls';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { RequestCard } from '../requests/card';
import { moment, TRUST } from '../wording';
import { Section } from './section';

const KINDS = {
  read: 'Read',
  write: 'Write',
  limit: 'Limit',
  package: 'Package',
  network: 'Network',
  variable: 'Variable',
  tool: 'Tool',
  environment: 'Environment',
  port: 'Server',
  project: 'Trust'
};
const BY_NAME = {
  read: ['File or folder', 'By name: .env, .git, data/raw'],
  network: ['Destination', 'By name: api.example.com, db:5432'],
  variable: ['Variable', 'By name: STAGE, API_KEY@host'],
  port: ['Server', 'By its port: 6006']
};
const SCOPES = { kernel: 'this kernel', project: 'this project' };

interface ListProps {
  model: NotebookSandbox;
  parts: Parts;
}

function GrantItem({ grant, model, parts }: ListProps & { grant: Grant }) {
  const project = `${model.sandbox?.project}/`;
  const coversCode = grant.kind === 'write' && grant.shown.startsWith('all:');
  const shown = grant.shown.slice(coversCode ? 'all:'.length : 0);
  const name =
    `${shown}/` === project
      ? 'The whole project'
      : shown.startsWith(project)
        ? `./${shown.slice(project.length)}`
        : shown;
  return (
    <li className="cw-Item" title={`${shown}, granted ${moment(grant.created)}`}>
      <bdi className="cw-Grant-subject">{name}</bdi>
      <div className="cw-Item-head">
        <span className="cw-detail">
          {coversCode ? 'Write, code too' : KINDS[grant.kind]} · {SCOPES[grant.scope]}
        </span>
        <span className="cw-actions">
          {grant.kind === 'port' && (
            <TextButton
              label="Open"
              subject={`port ${grant.shown}`}
              onClick={() => openPort(parts, model, grant.subject)}
            />
          )}
          <TextButton
            label="Withdraw"
            subject={`${grant.kind} ${grant.shown}`}
            onClick={() => withdraw(parts, model, grant)}
          />
        </span>
      </div>
      {grant.note && <p className="cw-alert">{grant.note}</p>}
    </li>
  );
}

function GrantByName({ model, parts }: ListProps) {
  const [subject, setSubject] = useState('');
  const [kind, setKind] = useState<keyof typeof BY_NAME>('read');
  const [remember, setRemember] = useState(false);
  const share = async () => {
    if (subject.trim() && (await grantByName(parts, model, kind, subject.trim(), remember))) {
      setSubject('');
    }
  };
  return (
    <div className="cw-Share">
      <select
        aria-label="What to grant"
        value={kind}
        onChange={event => setKind(event.target.value as typeof kind)}
      >
        {Object.entries(BY_NAME).map(([value, [label]]) => (
          <option key={value} value={value}>
            {label}
          </option>
        ))}
      </select>
      <input
        type="text"
        aria-label="Grant by name"
        placeholder={BY_NAME[kind][1]}
        title="A path starts at the project"
        spellCheck={false}
        value={subject}
        onChange={event => setSubject(event.target.value)}
        onKeyDown={event => event.key === 'Enter' && void share()}
      />
      <label className="cw-detail">
        <input type="checkbox" checked={remember} onChange={event => setRemember(event.target.checked)} />
        Always for this project
      </label>
      <TextButton label="Grant" disabled={!subject.trim()} onClick={share} />
    </div>
  );
}

export function Grants(props: ListProps): JSX.Element {
  const { permissions, panel } = props.model;
  const { requests, grants, error } = permissions;
  const present = (cell: string | null) =>
    panel.content.widgets.some(each => each.model.id === cell) ? cell : null;
  return (
    <Section title="Grants">
      {error && <p className="cw-alert">{error}</p>}
      {requests.map(request => (
        <RequestCard
          key={`${request.id} ${request.subject}`}
          request={request}
          cell={present(request.cell_id)}
          {...props}
        />
      ))}
      {!error && !requests.length && !grants.length && (
        <p className="cw-note">None yet. A cell that needs more than it has will ask.</p>
      )}
      <ul>
        {grants.map(grant => (
          <GrantItem key={grant.id} grant={grant} {...props} />
        ))}
      </ul>
      <GrantByName {...props} />
      {!grants.some(grant => grant.kind === 'project') && (
        <div className="cw-Share" title={TRUST}>
          <TextButton label="Trust this project" onClick={() => trust(props.parts, props.model, null)} />
        </div>
      )}
    </Section>
  );
}
