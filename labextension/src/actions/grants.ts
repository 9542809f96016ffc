/** Answering a request, and giving and withdrawing grants. */

import { NotebookActions } from '@jupyterlab/notebook';

import { Answer, Grant, GrantRequest } from '../api';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { operate } from './checkpoints';
import { attempt, confirm, warn, withProgress } from './feedback';
import { confirmRewind, warnOfDifferences } from './steps';

const CANNOT_REWIND =
  'The request is allowed. The cell cannot be rewound by itself, so what it did before it stopped would ' +
  'happen a second time.';

/** Gives whether it worked. The lists are loaded again either way, since a failure may mean they are old. */
async function change(
  { permissions }: NotebookSandbox,
  failure: string,
  work: (sandbox: string) => Promise<Grant | null>
): Promise<boolean> {
  const { sandbox } = permissions;
  const grant = sandbox ? await attempt(failure, () => work(sandbox)) : undefined;
  if (grant?.note) {
    warn(grant.note);
  }
  await permissions.reload();
  return grant !== undefined;
}

/** It is first rewound, so that what it did before it stopped does not happen twice. */
async function runAgain({ api }: Parts, model: NotebookSandbox, id: string): Promise<void> {
  const { content, sessionContext } = model.panel;
  const cell = content.widgets.find(each => each.model.id === id);
  if (!cell) {
    return;
  }
  await model.reloadSteps();
  const step = model.steps.find(each => each.undo === 1 && each.before_cell_id === id);
  if (
    !(await (step ? confirmRewind(step) : confirm('Run the Cell Again?', CANNOT_REWIND, 'Run again', false)))
  ) {
    return;
  }
  if (step) {
    const undone = await operate(model, 'Rewinding', 'The cell was not rewound, or run again', sandbox =>
      api.undo(sandbox.id, { step: step.id })
    );
    if (!undone) {
      return;
    }
    warnOfDifferences(undone);
  }
  void NotebookActions.runCells(content, [cell], sessionContext);
}

export async function answer(
  parts: Parts,
  model: NotebookSandbox,
  request: GrantRequest,
  reply: Answer,
  cell: string | null,
  host: string | null
): Promise<void> {
  const isAnswered = await change(model, 'The request was not answered', sandbox =>
    withProgress('Applying the answer…', parts.api.answer(sandbox, request, reply, host))
  );
  if (isAnswered && reply !== 'no' && request.kind === 'port') {
    await openPort(parts, model, request.subject);
  }
  if (isAnswered && cell) {
    await runAgain(parts, model, cell);
  }
}

export async function openPort(
  { api }: Parts,
  { permissions }: NotebookSandbox,
  port: string
): Promise<void> {
  const { sandbox } = permissions;
  const opened = sandbox && (await attempt('The server was not opened', () => api.window(sandbox, port)));
  if (opened) {
    window.open(opened.url, '_blank', 'noopener,noreferrer');
  }
}

export async function trust(parts: Parts, model: NotebookSandbox, cell: string | null): Promise<void> {
  if ((await grantByName(parts, model, 'project', '.', true)) && cell) {
    await runAgain(parts, model, cell);
  }
}

export function grantByName(
  { api }: Parts,
  model: NotebookSandbox,
  kind: Grant['kind'],
  subject: string,
  remember: boolean
): Promise<boolean> {
  return change(model, 'It was not granted', sandbox =>
    withProgress('Granting…', api.grant(sandbox, { kind, subject, remember }))
  );
}

/** It is remembered for the project. */
export function grantWrite({ api }: Parts, model: NotebookSandbox, subject: string): Promise<boolean> {
  return change(model, 'It was not granted', sandbox =>
    withProgress('Applying…', api.grant(sandbox, { kind: 'write', subject, remember: true }))
  );
}

export function withdraw({ api }: Parts, model: NotebookSandbox, grant: Grant): Promise<boolean> {
  return change(model, 'The grant was not withdrawn', async sandbox => {
    await withProgress('Withdrawing…', api.revoke(sandbox, grant.id));
    if (['package', 'tool', 'environment'].includes(grant.kind)) {
      warn(`What ${grant.shown} brought stays in this kernel until you restart it.`);
    }
    return null;
  });
}
