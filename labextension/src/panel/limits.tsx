/** What a notebook's sandbox sees, and what bounds it. */

import { HTMLSelect } from '@jupyterlab/ui-components';
import React from 'react';

import { askIdleTimeout, setIdleTimeout } from '../actions/sandboxes';
import { Profile, Sandbox } from '../api';
import { MemoryMeter } from '../controls';
import { Parts } from '../parts';
import { backend, network, duration, size } from '../wording';
import { Section } from './section';

const TIMEOUTS = [60, 300, 900, 1800, 3600, 4 * 3600];
const OUTPUTS = {
  folder: 'data files, to sandbox-outputs/',
  in_place: 'data files, beside the notebook',
  none: 'nothing'
};

interface LimitsProps {
  sandbox: Sandbox;
  profile: Profile;
  parts: Parts;
}

function Fact({ name, children }: { name: string; children: React.ReactNode }) {
  return (
    <>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </>
  );
}

function IdleTimeout({ sandbox, profile: { idle_timeout }, parts }: LimitsProps) {
  const choices = [...new Set([...TIMEOUTS, idle_timeout ?? TIMEOUTS[0]])].sort((a, b) => a - b);
  const choose = (value: string) =>
    value === 'other'
      ? askIdleTimeout(parts, sandbox)
      : setIdleTimeout(parts, sandbox, value === 'never' ? null : Number(value));
  return (
    <HTMLSelect
      aria-label="Idle timeout"
      value={idle_timeout ?? 'never'}
      onChange={event => void choose(event.target.value)}
    >
      {choices.map(seconds => (
        <option key={seconds} value={seconds}>
          after {duration(seconds)} idle
        </option>
      ))}
      <option value="never">never</option>
      <option value="other">other…</option>
    </HTMLSelect>
  );
}

export function Limits(props: LimitsProps): JSX.Element {
  const { sandbox, profile } = props;
  const mounts = Object.keys(profile.mounts);
  return (
    <Section title="Sharing and limits">
      <dl className="cw-Facts">
        <Fact name="Isolation">
          {backend(sandbox)}, {network(sandbox)}
        </Fact>
        <Fact name="Shared">{sandbox.shared}</Fact>
        {mounts.length > 0 && <Fact name="Read-only">{mounts.join(', ')}</Fact>}
        <Fact name="Exported">{OUTPUTS[profile.outputs]}</Fact>
        <Fact name="Memory">
          {sandbox.memory_used ? `${size(sandbox.memory_used)} of ` : ''}
          {size(profile.memory)}
          <MemoryMeter used={sandbox.memory_used} limit={profile.memory} />
        </Fact>
        <Fact name="CPUs">{profile.cpus}</Fact>
        <Fact name="Disk">
          {size(profile.disk)}, {profile.files.toLocaleString()} files
        </Fact>
        <Fact name="Processes">{profile.processes.toLocaleString()}</Fact>
        <Fact name="Each cell">
          {profile.cell_timeout && `${duration(profile.cell_timeout)}, `}
          {size(profile.output_limit)} of output
        </Fact>
        {profile.max_lifetime && <Fact name="Lifetime">{duration(profile.max_lifetime)}</Fact>}
        <Fact name={profile.idle_action === 'shutdown' ? 'Stops' : 'Sleeps'}>
          <IdleTimeout {...props} />
        </Fact>
      </dl>
      {sandbox.caveat && <p className="cw-alert">{sandbox.caveat}</p>}
      {sandbox.weaker_limits?.map(note => (
        <p key={note} className="cw-alert">
          Weaker on this machine: {note}
        </p>
      ))}
    </Section>
  );
}
