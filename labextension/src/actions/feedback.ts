/** How an action asks first, shows that it is under way, and fails. */

import { Dialog, Notification, showDialog, showErrorMessage } from '@jupyterlab/apputils';

import { reason } from '../wording';

/** Gives undefined if the work failed, once the user has been told why. */
export async function attempt<T>(failure: string, work: () => Promise<T>): Promise<T | undefined> {
  try {
    return await work();
  } catch (error) {
    void showErrorMessage(failure, reason(error));
    return undefined;
  }
}

/** Work that is over in a moment shows no toast. */
export async function withProgress<T>(message: string, work: Promise<T>): Promise<T> {
  let toast: string | undefined;
  const timer = setTimeout(
    () => (toast = Notification.emit(message, 'in-progress', { autoClose: false })),
    400
  );
  try {
    return await work;
  } finally {
    clearTimeout(timer);
    if (toast) {
      Notification.dismiss(toast);
    }
  }
}

export function announce(message: string, action?: Notification.IAction): void {
  Notification.success(message, { autoClose: action ? 8000 : 3000, actions: action && [action] });
}

export function warn(message: string): void {
  Notification.warning(message, { autoClose: 12_000 });
}

/** With `danger`, Enter cancels. */
export async function confirm(title: string, body: string, label: string, danger = true): Promise<boolean> {
  const buttons = [Dialog.cancelButton(), (danger ? Dialog.warnButton : Dialog.okButton)({ label })];
  return (await showDialog({ title, body, buttons, defaultButton: danger ? 0 : 1 })).button.accept;
}
