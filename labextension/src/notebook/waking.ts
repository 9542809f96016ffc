/** Wakes a sleeping kernel as soon as its user types code, so that it is up when the cell is run. */

import { NotebookSandbox } from './model';

export function wakeOnTyping(model: NotebookSandbox): void {
  let isWaking = false;
  model.panel.content.node.addEventListener('input', event => {
    const kernel = model.panel.sessionContext.session?.kernel;
    const isCode = (event.target as Element).closest('.jp-CodeCell .jp-InputArea-editor');
    if (kernel && isCode && !isWaking && model.canOperate && model.sandbox?.state === 'hibernated') {
      isWaking = true;
      // Only the interpreter can answer this, and it changes nothing. The cell will report any failure.
      void kernel
        .requestIsComplete({ code: '' })
        .catch(() => undefined)
        .finally(() => (isWaking = false));
    }
  });
}
