/** What a user does with a sandbox as a whole. */

import { InputDialog } from '@jupyterlab/apputils';

import { Sandbox } from '../api';
import { Parts } from '../parts';
import { duration, reason } from '../wording';
import { attempt, confirm, withProgress } from './feedback';

export async function sleep({ api, monitor }: Parts, sandbox: Sandbox): Promise<void> {
  const message = `Putting the sandbox to sleep${sandbox.state === 'busy' ? ', after the running cells' : ''}…`;
  await attempt('The sandbox was not put to sleep', () => withProgress(message, api.hibernate(sandbox.id)));
  await monitor.refresh();
}

export async function stop({ api, app, monitor }: Parts, sandbox: Sandbox, title: string): Promise<void> {
  const isKept = sandbox.state === 'hibernated' && sandbox.used && sandbox.notebook;
  const fate = isKept
    ? 'It is asleep, so its state is kept as the last session.'
    : 'Its variables will be lost.';
  const body = `Stop the sandbox of ${title}? ${fate} Sandbox checkpoints and artifacts are kept.`;
  if (await confirm('Stop Sandbox?', body, 'Stop')) {
    const { sessions, kernels } = app.serviceManager;
    const session = [...sessions.running()].find(each => each.kernel?.id === sandbox.id);
    // Through Jupyter's own client where it can be, so that an open notebook does not try to reconnect.
    const stopping = session ? sessions.shutdown(session.id) : api.stop(sandbox.id);
    await attempt('The sandbox was not stopped', () => withProgress('Stopping the sandbox…', stopping));
    await Promise.all([kernels.refreshRunning(), monitor.refresh()]);
  }
}

export async function setIdleTimeout(
  parts: Parts,
  sandbox: Sandbox,
  timeout: string | number | null
): Promise<void> {
  await attempt('The idle timeout was not changed', () =>
    parts.api.setIdleTimeout(sandbox.id, timeout).catch((error: unknown) => {
      // The server names the field of its request, which the user has never seen.
      throw new Error(
        reason(error)
          .replace(/^idle_timeout: /, '')
          .replace(/^idle_timeout/, 'That')
      );
    })
  );
  await parts.monitor.refresh();
}

export async function askIdleTimeout(parts: Parts, sandbox: Sandbox): Promise<void> {
  const present = sandbox.profile?.idle_timeout;
  const { value } = await InputDialog.getText({
    title: 'Set Idle Timeout',
    label: 'For this kernel, such as 90s, 20m, 2h or never',
    text: present ? duration(present) : 'never',
    required: true,
    okLabel: 'Set'
  });
  if (value !== null) {
    await setIdleTimeout(parts, sandbox, /^\s*(never|none|off)\s*$/i.test(value) ? null : value);
  }
}
