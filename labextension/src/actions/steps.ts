/** What a user does with steps: undo, rewind, redo, and keep one. */

import { InputDialog, Notification } from '@jupyterlab/apputils';

import { Sandbox, Step, Undone } from '../api';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { count } from '../wording';
import { operate } from './checkpoints';
import { attempt, confirm } from './feedback';

/** Those of the latest undo. An earlier one's would say what is no longer so. */
const toasts: string[] = [];

/** The latest state from before the last cell. */
export function nearestStep({ steps }: NotebookSandbox): Step | undefined {
  return steps.filter(each => each.undo).sort((one, other) => Number(one.undo) - Number(other.undo))[0];
}

export function whereTo(step: Step): string {
  if (step.before_cell !== null) {
    return `just before cell [${step.before_cell}]`;
  }
  return step.is_blank ? 'a new interpreter' : `just after ${followed(step)}`;
}

export function followed(step: Step): string {
  return step.after_cell === null ? step.after_code : `cell [${step.after_cell}]`;
}

async function go(
  parts: Parts,
  model: NotebookSandbox,
  work: (sandbox: Sandbox) => Promise<Undone>
): Promise<void> {
  const undone = await operate(model, 'Rewinding', 'Nothing was undone', work);
  if (!undone) {
    return;
  }
  toasts.splice(0).forEach(toast => Notification.dismiss(toast));
  const actions = undone.can_redo ? [{ label: 'Redo', callback: () => void redo(parts, model) }] : [];
  toasts.push(Notification.success(`The kernel is as it was ${undone.where}.`, { autoClose: 8000, actions }));
  const [first, ...others] = undone.not_undone;
  if (first) {
    const more = others.length ? ` and ${count(others.length, 'other file')}` : '';
    const message = `Not taken back, since exported or changed afterwards: ${first}${more}.`;
    toasts.push(Notification.warning(message, { autoClose: 15_000 }));
  }
  if (undone.sent_to?.length) {
    const message = `Not taken back: what was sent to ${undone.sent_to.join(', ')}.`;
    toasts.push(Notification.warning(message, { autoClose: 15_000 }));
  }
}

export function rewind(parts: Parts, model: NotebookSandbox, step: Step): Promise<void> {
  return go(parts, model, sandbox => parts.api.undo(sandbox.id, { step: step.id }));
}

export function redo(parts: Parts, model: NotebookSandbox): Promise<void> {
  return go(parts, model, sandbox => parts.api.redo(sandbox.id));
}

/** It asks first if that goes back further than one cell. */
export async function undoLastCell(parts: Parts, model: NotebookSandbox): Promise<void> {
  await model.reloadSteps();
  const step = nearestStep(model);
  const cells = step?.undo ?? 1;
  if (!step || cells === 1) {
    return go(parts, model, sandbox => parts.api.undo(sandbox.id, { n: 1 }));
  }
  const body =
    `The last cell has no step of its own, as after Run All. The nearest is from ${whereTo(step)}, ` +
    `so this takes back ${count(cells, 'cell')}. You can redo them.`;
  if (await confirm(`Undo ${cells} Cells?`, body, `Undo ${cells} cells`, false)) {
    await rewind(parts, model, step);
  }
}

export async function nameStep({ api }: Parts, model: NotebookSandbox, step: Step): Promise<void> {
  const { value } = await InputDialog.getText({
    title: 'Keep as a Sandbox Checkpoint',
    label: `Name for the state after ${followed(step)}`,
    required: true,
    okLabel: 'Keep'
  });
  const sandbox = model.sandbox;
  if (value !== null && sandbox) {
    await attempt('The step was not kept', () => api.nameStep(sandbox.id, step.id, value));
    await model.reload();
  }
}
