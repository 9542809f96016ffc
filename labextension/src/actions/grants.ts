/** Answering a request, and giving and withdrawing grants. */

import { NotebookActions } from '@jupyterlab/notebook';

import { Answer, Grant, GrantRequest } from '../api';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { attempt, warn, withProgress } from './feedback';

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

export async function answer(
  { api }: Parts,
  model: NotebookSandbox,
  request: GrantRequest,
  reply: Answer,
  runAgain: string | null
): Promise<void> {
  const isAnswered = await change(model, 'The request was not answered', sandbox =>
    withProgress('Applying the answer…', api.answer(sandbox, request, reply))
  );
  const { content, sessionContext } = model.panel;
  const cell = content.widgets.find(each => each.model.id === runAgain);
  if (isAnswered && cell) {
    void NotebookActions.runCells(content, [cell], sessionContext);
  }
}

export function shareByName(
  { api }: Parts,
  model: NotebookSandbox,
  subject: string,
  remember: boolean
): Promise<boolean> {
  return change(model, 'It was not shared', sandbox =>
    withProgress('Sharing…', api.grant(sandbox, { kind: 'read', subject, remember }))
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
    return null;
  });
}
