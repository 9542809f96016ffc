/** Tells a sandbox's supervisor that this page serves chart libraries and sealed widgets. */

import { NotebookSandbox } from '../notebook/model';
import { Frames } from './frames';

const TARGET = 'cellwall.frames.v1';

/** It goes in the kernel's own queue, so that it is ahead of the first cell after a restart. */
export function greetSupervisor(model: NotebookSandbox, frames: Frames): void {
  const context = model.panel.sessionContext;
  const greet = () => {
    const kernel = context.session?.kernel;
    if (kernel && model.isSandboxed) {
      kernel.requestCommInfo({ target_name: TARGET }).catch(() => undefined);
      frames.refresh();
    }
  };
  let isRestarting = false;
  context.kernelChanged.connect(greet);
  context.connectionStatusChanged.connect((_, status) => status === 'connected' && greet());
  context.statusChanged.connect((_, status) => {
    const wasRestarting = isRestarting;
    isRestarting = status.endsWith('restarting') || status === 'starting';
    return wasRestarting && greet();
  });
  greet();
}
