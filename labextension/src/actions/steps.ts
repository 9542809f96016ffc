/** What a user does with steps: undo, rewind, redo, and keep one. */

import { InputDialog, Notification } from '@jupyterlab/apputils';

import { Sandbox, Step, Undone } from '../api';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { cell, count, visible } from '../wording';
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
    return `just before ${cell(step.before_code ?? '')}`;
  }
  return step.is_blank ? 'a new interpreter' : `just after ${followed(step)}`;
}

export function followed(step: Step): string {
  return step.after_cell === null ? visible(step.after_code) : cell(step.after_code);
}

/** Gives the toast, if cells that ran again read or showed something else than before. */
export function warnOfDifferences(undone: Undone, actions: Notification.IAction[] = []): string | undefined {
  const some = ([first, ...others]: string[]) =>
    visible(first) + (others.length ? ` and ${count(others.length, 'other')}` : '');
  const { changed_inputs: files, differed: cells } = undone;
  const why = files.length
    ? `${some(files)} changed after a cell that ran again first read it`
    : cells.length && `the output came out differently for ${some(cells)}`;
  const message = `Rewound, but variables may differ: ${why}.`;
  return why ? Notification.warning(message, { autoClose: false, actions }) : undefined;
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
  const message = `The kernel is as it was ${undone.where}.`;
  toasts.push(
    warnOfDifferences(undone, actions) ?? Notification.success(message, { autoClose: 8000, actions })
  );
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

function reruns(step: Step): string | undefined {
  const [first, last] = [cell(step.reruns_from ?? ''), cell(step.after_code)];
  const which = step.reruns === 1 ? `runs again: ${last}` : `run again, from ${first} to ${last}`;
  return step.reruns
    ? `To get there, ${count(step.reruns, 'quick cell')} ${which}. File changes happen only once, and you ` +
        'are told if a file that they read has changed or any output differs.'
    : undefined;
}

/** It asks only if there is a `warning`, or if cells must run again. */
export async function confirmRewind(step: Step, warning?: string): Promise<boolean> {
  const facts = [warning, reruns(step)].filter(Boolean).join(' ');
  const body = `The kernel returns to ${whereTo(step)}. ${facts} You can redo.`;
  return !facts || confirm('Rewind the Kernel?', body, 'Undo', false);
}

export async function rewind(
  parts: Parts,
  model: NotebookSandbox,
  step: Step,
  warning?: string
): Promise<void> {
  if (await confirmRewind(step, warning)) {
    await go(parts, model, sandbox => parts.api.undo(sandbox.id, { step: step.id }));
  }
}

export function redo(parts: Parts, model: NotebookSandbox): Promise<void> {
  return go(parts, model, sandbox => parts.api.redo(sandbox.id));
}

/** It asks first if that takes back anything but one cell. */
export async function undoLastCell(parts: Parts, model: NotebookSandbox): Promise<void> {
  await model.reloadSteps();
  const step = nearestStep(model);
  if (!step) {
    return go(parts, model, sandbox => parts.api.undo(sandbox.id, { n: 1 }));
  }
  const cells = step.undo ?? 1;
  let warning: string | undefined;
  if (cells > 1) {
    warning = `No later state was kept, so this takes back ${count(cells, 'cell')}.`;
  } else if (step.before_cell === null) {
    warning = `This takes back ${visible(step.before_code ?? '')}${step.is_blank ? ', and all variables' : ''}.`;
  }
  return rewind(parts, model, step, warning);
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
