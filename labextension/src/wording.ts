/** Sizes, times and states as people read them. */

import { BEFORE_RESTORE, Checkpoint, LAST_SESSION, Sandbox } from './api';

const BACKENDS: Record<string, string> = { gvisor: 'gVisor', microvm: 'microVM', ray: 'Ray' };
const MOVES = {
  starting: 'starting…',
  saving: 'saving…',
  restoring: 'restoring…',
  hibernating: 'falling asleep…',
  waking: 'waking…',
  stopping: 'stopping…'
};
const STATES = {
  starting: 'starting…',
  idle: 'awake',
  busy: 'running',
  hibernated: 'asleep',
  stopped: 'stopped'
};

function rounded(value: number): number {
  return value < 10 ? Math.round(value * 10) / 10 : Math.round(value);
}

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString()} ${noun}${amount === 1 ? '' : 's'}`;
}

/** For text that a cell chose: no character can hide, or turn the text around. */
export function visible(text: string): string {
  return text.replace(
    /[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu,
    each => `\\u{${each.codePointAt(0)?.toString(16)}}`
  );
}

/** A cell as people know it: by its first line, since its prompt number changes with every run. */
export function cell(firstLine: string): string {
  const letters = [...firstLine.trim()];
  const shown = letters.slice(0, 60).join('') + (letters.length > 60 ? '…' : '');
  return shown ? `“${visible(shown)}”` : 'an empty cell';
}

export function size(bytes: number): string {
  const units = ['KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length);
  return power ? `${rounded(bytes / 1024 ** power)} ${units[power - 1]}` : count(bytes, 'byte');
}

export function duration(seconds: number): string {
  if (seconds < 60) {
    return `${rounded(seconds)} s`;
  }
  return seconds < 3600 ? `${rounded(seconds / 60)} min` : `${rounded(seconds / 3600)} h`;
}

export function moment(seconds: number): string {
  const date = new Date(seconds * 1000);
  const day =
    date.toDateString() === new Date().toDateString() ? {} : ({ month: 'short', day: 'numeric' } as const);
  return date.toLocaleString(undefined, { ...day, hour: 'numeric', minute: '2-digit' });
}

export function backend(sandbox: Sandbox): string {
  const name = BACKENDS[sandbox.backend] ?? sandbox.backend;
  return sandbox.caveat ? `${name} (for testing)` : name;
}

export function isAwake(sandbox: Sandbox): boolean {
  return sandbox.state === 'idle' || sandbox.state === 'busy';
}

export function state(sandbox: Sandbox): string {
  return sandbox.move ? MOVES[sandbox.move] : STATES[sandbox.state];
}

/** The state, or for an idle sandbox what will happen next. */
export function outlook(sandbox: Sandbox): string {
  if (sandbox.move || sandbox.sleeps_in === null) {
    return state(sandbox);
  }
  const verb = sandbox.profile?.idle_action === 'shutdown' ? 'stops' : 'sleeps';
  return `${verb} in ${sandbox.sleeps_in < 60 ? '<1 min' : duration(Math.round(sandbox.sleeps_in / 60) * 60)}`;
}

export function purpose(checkpoint: Checkpoint): string {
  if (checkpoint.name === LAST_SESSION) {
    return 'Kept when the last session ended. It expires unless you rename it.';
  }
  if (checkpoint.name === BEFORE_RESTORE) {
    return 'Kept so that the last restore can be undone. It expires unless you rename it.';
  }
  return checkpoint.kind === 'automatic' ? 'It expires unless you rename it.' : 'Kept until you delete it.';
}

export function reason(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** It names the first `most` of the destinations that are open. */
export function network(sandbox: Sandbox, most = Infinity): string {
  const open = sandbox.network ?? [];
  const more = open.length > most ? ` +${open.length - most}` : '';
  return open.length ? `reaches ${open.slice(0, most).join(', ')}${more}` : 'no network';
}

export const TRUST =
  'Trust lets cells read the project and change its data files, from now on. It never covers the network, ' +
  '.env, or writing code.';
