/** Applying, discarding and reverting pending changes. A path stands for all below it, and '' for all. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import React from 'react';

import { Change, Waiting } from '../api';
import { within } from '../changes/folders';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { count, visible } from '../wording';
import { announce, attempt, confirm, withProgress } from './feedback';
import { grantWrite } from './grants';

const MOST_NAMED = 100;
const RUNS =
  'Code and configuration can run, or steer a program, outside the sandbox. ' +
  'Sandboxed code made these changes, so read them before you run or open the files.';

function listing(text: string, files: Waiting[]): JSX.Element {
  return (
    <div className="cw-Skipped">
      <p>{text}</p>
      <ul>
        {files.slice(0, MOST_NAMED).map(({ path, why }) => (
          <li key={path}>
            <bdi>{visible(path)}</bdi> <span className="cw-detail">{visible(why)}</span>
          </li>
        ))}
        {files.length > MOST_NAMED && <li>… and {(files.length - MOST_NAMED).toLocaleString()} more</li>}
      </ul>
    </div>
  );
}

/** Gives the label that was chosen. Enter cancels. */
async function ask(title: string, body: JSX.Element, ...choices: Dialog.IButton[]): Promise<string | null> {
  const buttons = [Dialog.cancelButton(), ...choices];
  const { button } = await showDialog({ title, body, buttons, defaultButton: 0 });
  return button.accept ? button.label : null;
}

const shownAt = ({ changes }: NotebookSandbox, path: string) =>
  within(changes.list ?? [], path).filter(each => each.destination !== null);

const versionOf = (each: Change) =>
  JSON.stringify([
    each.path,
    each.kind,
    each.from,
    each.size,
    each.sandbox,
    each.cell,
    each.conflict,
    each.active,
    each.waits
  ]);

/** Cells and editors go on while a person reads, and the answer holds only for what was shown. */
async function decide<T>(
  model: NotebookSandbox,
  failure: string,
  [path, shown]: [string, Change[]],
  work: (sandbox: string, paths: string[] | null) => Promise<T>
): Promise<T | undefined> {
  const { changes } = model;
  const outcome = await attempt(failure, async () => {
    await changes.reload();
    const [seen, present] = [new Set(shown.map(versionOf)), shownAt(model, path)];
    if (!changes.sandbox || changes.error || !present.length) {
      throw new Error(changes.error ?? 'No change that this server can reach is pending there.');
    }
    if (!present.every(each => seen.has(versionOf(each)))) {
      throw new Error('The changes are no longer those that were shown. Look at the list again.');
    }
    return work(changes.sandbox, path ? [path] : null);
  });
  void changes.reload();
  return outcome;
}

/** Gives whether code is to go too, or null for a no. */
async function askToApply(path: string, shown: Change[]): Promise<boolean | null> {
  // Its own path applies a file whatever it is.
  const named = shown.filter(each => each.path === path || each.from === path);
  const conflicts = named.filter(each => each.conflict).map(each => ({ path: each.path, why: '' }));
  const replaces = listing("The cell's version replaces yours, which is kept as an artifact.", conflicts);
  if (
    conflicts.length &&
    !(await ask("Keep the Cell's Version?", replaces, Dialog.warnButton({ label: "Keep the cell's" })))
  ) {
    return null;
  }
  const waiting = named.flatMap(each =>
    each.waits && !each.conflict ? [{ path: each.path, why: each.waits }] : []
  );
  const unready = listing('It waits for a reason, and may not be what you expect.', waiting);
  if (
    waiting.length &&
    !(await ask('Apply It as It Is?', unready, Dialog.warnButton({ label: 'Apply as it is' })))
  ) {
    return null;
  }
  const code = shown.flatMap(each =>
    each.active ? [{ path: each.path, why: `${each.kind}, ${each.active}` }] : []
  );
  if (!code.length) {
    return false;
  }
  const all = Dialog.warnButton({ label: 'Apply anyway' });
  const mayLeaveCode = code.length < shown.length && !named.some(each => each.active);
  const choices = mayLeaveCode ? [Dialog.okButton({ label: 'Apply only the data' }), all] : [all];
  const chosen = await ask('Apply Code and Configuration?', listing(RUNS, code), ...choices);
  return chosen === null ? null : chosen === all.label;
}

export async function apply(parts: Parts, model: NotebookSandbox, path: string): Promise<void> {
  const shown = shownAt(model, path);
  const all = await askToApply(path, shown);
  if (all === null) {
    return;
  }
  const outcome = await decide(model, 'Nothing was applied', [path, shown], (sandbox, paths) =>
    withProgress('Applying…', parts.api.applyChanges(sandbox, { paths, all }))
  );
  if (outcome?.applied.length) {
    const action = { label: 'Revert', callback: () => void revert(parts, model) };
    announce(`Applied ${count(outcome.applied.length, 'change')}.`, action);
  }
  const leftOut = new Set(shown.filter(each => each.active && !all).map(each => each.path));
  const waiting = outcome?.waiting.filter(each => !leftOut.has(each.path)) ?? [];
  if (waiting.length) {
    const body = listing('They are still pending, and cells go on seeing them.', waiting);
    await showDialog({ title: 'Some Changes Wait', body, buttons: [Dialog.okButton()] });
  }
}

export async function discard(parts: Parts, model: NotebookSandbox, path: string): Promise<void> {
  const shown = shownAt(model, path);
  const [title, text, label] =
    shown.length === 1 && shown[0].conflict
      ? ['Keep Your Version?', "Cells will see your version. The cell's is kept as an artifact.", 'Keep mine']
      : [
          `Discard ${count(shown.length, 'Change')}?`,
          'Cells will see your files as they are. Only what is among the artifacts can be brought back.',
          'Discard'
        ];
  const files = shown.map(each => ({ path: each.path, why: each.conflict ? 'conflict' : each.kind }));
  if (await ask(title, listing(text, files), Dialog.warnButton({ label }))) {
    await decide(model, 'Nothing was discarded', [path, shown], (sandbox, paths) =>
      withProgress('Discarding…', parts.api.discardChanges(sandbox, { paths }))
    );
  }
}

export async function revert({ api }: Parts, { changes }: NotebookSandbox): Promise<void> {
  const question =
    'Your files return to how they were before changes were last applied in this project, by you or by a ' +
    'grant. Those changes are then pending again.';
  const { sandbox } = changes;
  if (sandbox && (await confirm('Revert the Last Application?', question, 'Revert'))) {
    const outcome = await attempt('Nothing was reverted', () =>
      withProgress('Reverting…', api.revertChanges(sandbox))
    );
    if (outcome) {
      announce(`Reverted ${count(outcome.reverted.length, 'path')}.`);
    }
    await changes.reload();
  }
}

export async function alwaysApply(parts: Parts, model: NotebookSandbox, path: string): Promise<void> {
  const folder = [model.sandbox?.project, path].filter(Boolean).join('/');
  const { button, isChecked } = await showDialog({
    title: 'Always Apply Here?',
    body: (
      <div className="cw-Skipped">
        <p>
          What this project's notebooks do to data in <bdi>{visible(folder)}/</bdi> will reach your files
          without a question, deletions and renames too. So will what is pending there now.
        </p>
        <p>Each version that is replaced is kept as an artifact. You can withdraw this under Grants.</p>
      </div>
    ),
    checkbox: {
      label: 'Code and configuration too, which this machine may then run with all your rights',
      checked: false
    },
    buttons: [Dialog.cancelButton(), Dialog.okButton({ label: 'Always apply' })],
    defaultButton: 0
  });
  if (button.accept) {
    await grantWrite(parts, model, isChecked ? `all:${folder}` : folder);
    await model.changes.reload();
  }
}
