/** What a user does with sandbox checkpoints, from the panel, the palette or the resume bar. */

import { JupyterFrontEnd } from '@jupyterlab/application';
import { InputDialog } from '@jupyterlab/apputils';
import { PageConfig, URLExt } from '@jupyterlab/coreutils';

import { BEFORE_RESTORE, Checkpoint, Sandbox } from '../api';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { moment, size } from '../wording';
import { announce, attempt, confirm, withProgress } from './feedback';

/** Runs one long operation on a notebook's sandbox, which the panel shows meanwhile. */
export function operate<T>(
  model: NotebookSandbox,
  doing: string,
  failure: string,
  work: (sandbox: Sandbox) => Promise<T>
): Promise<T | undefined> {
  return attempt(failure, () => {
    const sandbox = model.sandbox;
    if (!sandbox) {
      throw new Error('This notebook has no sandboxed kernel running.');
    }
    const isBusy = model.panel.sessionContext.session?.kernel?.status === 'busy';
    const message = `${doing}${isBusy ? ', after the running cells' : ''}…`;
    return withProgress(message, model.during(message, work(sandbox)));
  });
}

/** The name that the server makes of a typed one, in `check_name`. */
function asStored(typed: string): string {
  const name = typed.trim().normalize();
  return /^(['"])(.*)\1$/.exec(name)?.[2].trim() ?? name;
}

export async function createCheckpoint({ api, preferences }: Parts, model: NotebookSandbox): Promise<void> {
  let name = '';
  if (preferences.isOn('askForName')) {
    const { value } = await InputDialog.getText({
      title: 'Create Sandbox Checkpoint',
      label: 'Name',
      placeholder: 'Optional: without one, it expires',
      okLabel: 'Create'
    });
    if (value === null) {
      return;
    }
    name = value.trim();
    // Another tab may have taken the name while the dialog was open.
    await model.reload();
  }
  const taken = model.checkpoints?.find(each => each.name === asStored(name) && each.kind === 'named');
  const loss = taken && `"${taken.name}" was saved at ${moment(taken.created)}. That state will be lost.`;
  if (loss && !(await confirm('Replace Sandbox Checkpoint?', loss, 'Replace'))) {
    return;
  }
  const memory = model.sandbox?.memory_used;
  const saved = await operate(
    model,
    `Saving a sandbox checkpoint${memory ? ` (${size(memory)} of memory)` : ''}`,
    'The sandbox checkpoint was not saved',
    sandbox => api.checkpoint(sandbox.id, name || null)
  );
  if (saved) {
    announce(`Saved sandbox checkpoint "${saved.name}" (${size(saved.size)}).`);
  }
}

export async function chooseCheckpoint(model: NotebookSandbox): Promise<Checkpoint | undefined> {
  const checkpoints = [...(model.checkpoints ?? [])].reverse();
  const { value } = await InputDialog.getItem({
    title: 'Restore Sandbox Checkpoint',
    label: 'Return the kernel to',
    items: checkpoints.map(each => each.name),
    okLabel: 'Restore'
  });
  return checkpoints.find(each => each.name === value);
}

export async function confirmRestore({ preferences }: Parts, checkpoint: Checkpoint): Promise<boolean> {
  const body =
    `The kernel's variables and the sandbox's files return to "${checkpoint.name}", saved at ` +
    `${moment(checkpoint.created)}. The notebook's cells stay as they are, and you can undo this.`;
  return (
    !preferences.isOn('confirmRestore') || confirm('Restore Sandbox Checkpoint?', body, 'Restore', false)
  );
}

export async function restoreCheckpoint(
  parts: Parts,
  model: NotebookSandbox,
  checkpoint: Checkpoint
): Promise<void> {
  const rewound = await operate(
    model,
    `Restoring "${checkpoint.name}" (${size(checkpoint.size)})`,
    'The sandbox checkpoint was not restored',
    // An unused interpreter is not worth a way back, which would replace one that is.
    sandbox => parts.api.restore(sandbox.id, checkpoint.id, sandbox.used !== false)
  );
  if (rewound) {
    const back = rewound.can_undo && model.checkpoints?.find(each => each.name === BEFORE_RESTORE);
    announce(
      `Restored sandbox checkpoint "${checkpoint.name}".`,
      back ? { label: 'Undo', callback: () => void restoreCheckpoint(parts, model, back) } : undefined
    );
  }
}

/** Without a checkpoint, the fork starts in the kernel's present state. */
export async function forkNotebook(
  { api, app }: Parts,
  model: NotebookSandbox,
  from?: Pick<Checkpoint, 'id'>
): Promise<void> {
  const fork = await operate(
    model,
    'Forking into a new notebook',
    'The notebook was not forked',
    async sandbox => {
      // The server copies the file, so it must hold what the user sees.
      if (model.panel.context.model.dirty) {
        await model.panel.context.save();
      }
      return api.fork(sandbox.id, from?.id ?? null);
    }
  );
  const path = fork?.notebook;
  if (path) {
    model.runs.copyTo(path);
    await openFork(app, path);
  }
}

async function openFork(app: JupyterFrontEnd, path: string): Promise<void> {
  if (PageConfig.getOption('notebookPage')) {
    // Jupyter Notebook has a window for each notebook, which a browser may block so long after the click.
    const open = () =>
      window.open(URLExt.join(PageConfig.getBaseUrl(), 'notebooks', URLExt.encodeParts(path)));
    announce(`Forked into ${path}.`, open() ? undefined : { label: 'Open', callback: open });
    return;
  }
  // The copy must find the session that the server made, or it would start a kernel of its own.
  await app.serviceManager.sessions.refreshRunning();
  await app.commands.execute('docmanager:open', { path, factory: 'Notebook' });
}

export async function renameCheckpoint(
  { api }: Parts,
  model: NotebookSandbox,
  checkpoint: Checkpoint
): Promise<void> {
  const { value } = await InputDialog.getText({
    title: 'Rename Sandbox Checkpoint',
    label: 'New name',
    text: checkpoint.name,
    required: true,
    okLabel: 'Rename'
  });
  if (value !== null && value !== checkpoint.name) {
    await attempt('The sandbox checkpoint was not renamed', () => api.renameCheckpoint(checkpoint.id, value));
    await model.reload();
  }
}

export async function deleteCheckpoint(
  { api }: Parts,
  model: NotebookSandbox,
  checkpoint: Checkpoint
): Promise<void> {
  const body = `"${checkpoint.name}" (${size(checkpoint.size)}) will be gone for good. The kernel is not affected.`;
  if (await confirm('Delete Sandbox Checkpoint?', body, 'Delete')) {
    await attempt('The sandbox checkpoint was not deleted', () => api.deleteCheckpoint(checkpoint.id));
    await model.reload();
  }
}
