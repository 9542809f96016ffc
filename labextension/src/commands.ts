/** The commands of the palette, the Kernel menu and the shortcut. */

import { ICommandPalette } from '@jupyterlab/apputils';

import { chooseCheckpoint, createCheckpoint, forkNotebook, restoreCheckpoint } from './actions/checkpoints';
import { askIdleTimeout, sleep } from './actions/sandboxes';
import { nearestStep, redo, rewind, undoLastCell } from './actions/steps';
import { LAST_SESSION, Sandbox } from './api';
import { NotebookSandbox } from './notebook/model';
import { RUN_FROM_CHANGE, runFromFirstChange } from './notebook/reuse';
import { stepBefore, whyNoRewind } from './notebook/undo';
import { Parts } from './parts';
import { isAwake } from './wording';

export const SHOW_PANEL = 'cellwall:show-panel';
const CATEGORY = 'Sandbox';

interface NotebookCommand {
  label: string;
  when?: (model: NotebookSandbox, sandbox: Sandbox, parts: Parts) => unknown;
  /** Why it is disabled. That goes in its label, since a menu has no tooltips. */
  whyNot?: (model: NotebookSandbox) => string | undefined;
  run: (parts: Parts, model: NotebookSandbox, sandbox: Sandbox) => Promise<unknown>;
}

const lastSession = (model: NotebookSandbox) => model.checkpoints?.find(each => each.name === LAST_SESSION);

const COMMANDS: Record<string, NotebookCommand> = {
  'cellwall:run-from-change': { label: RUN_FROM_CHANGE, run: runFromFirstChange },
  'cellwall:undo': { label: 'Undo Last Cell', when: nearestStep, run: undoLastCell },
  'cellwall:redo': {
    label: 'Redo Undone Cells',
    when: model => model.steps.some(each => each.is_redo),
    run: redo
  },
  'cellwall:rewind': {
    label: 'Rewind to Before This Cell',
    when: model => stepBefore(model, model.panel.content.activeCell),
    whyNot: model => whyNoRewind(model, model.panel.content.activeCell),
    run: async (parts, model) => {
      const step = stepBefore(model, model.panel.content.activeCell);
      return step && rewind(parts, model, step);
    }
  },
  'cellwall:checkpoint': { label: 'Create Sandbox Checkpoint…', run: createCheckpoint },
  'cellwall:restore': {
    label: 'Restore Sandbox Checkpoint…',
    when: model => model.checkpoints?.length,
    run: async (parts, model) => {
      const chosen = await chooseCheckpoint(model);
      return chosen && restoreCheckpoint(parts, model, chosen);
    }
  },
  'cellwall:resume': {
    label: 'Resume Where You Left Off',
    when: lastSession,
    run: async (parts, model) => {
      const last = lastSession(model);
      return last && restoreCheckpoint(parts, model, last);
    }
  },
  'cellwall:fork': {
    label: 'Fork Sandbox into a New Notebook',
    run: (parts, model) => forkNotebook(parts, model)
  },
  'cellwall:sleep': {
    label: 'Put Sandbox to Sleep',
    when: (_, sandbox) => isAwake(sandbox),
    run: (parts, _, sandbox) => sleep(parts, sandbox)
  },
  'cellwall:ask-before-scripts': {
    label: 'Ask Again Before Running Interactive Output',
    when: (_, sandbox, parts) => parts.frames.runsScripts(sandbox.id),
    run: (parts, _, sandbox) => Promise.resolve(parts.frames.remember(sandbox.id, false))
  },
  'cellwall:set-idle-timeout': {
    label: 'Set Sandbox Idle Timeout…',
    run: (parts, _, sandbox) => askIdleTimeout(parts, sandbox)
  }
};

export function addCommands(
  parts: Parts,
  current: () => NotebookSandbox | null,
  showPanel: () => void,
  palette: ICommandPalette | null
): void {
  const { commands } = parts.app;
  commands.addCommand(SHOW_PANEL, { label: 'Show Sandbox Panel', execute: showPanel });
  for (const [id, { label, when, whyNot, run }] of Object.entries(COMMANDS)) {
    commands.addCommand(id, {
      label: () => {
        const model = current();
        const why = model?.isSandboxed && whyNot?.(model);
        return why ? `${label} (${why})` : label;
      },
      isVisible: () => !!current()?.isSandboxed,
      isEnabled: () => {
        const model = current();
        return !!(model?.sandbox && model.canOperate && (!when || when(model, model.sandbox, parts)));
      },
      execute: () => {
        const model = current();
        return model?.sandbox && run(parts, model, model.sandbox);
      }
    });
  }
  for (const command of [SHOW_PANEL, ...Object.keys(COMMANDS)]) {
    palette?.addItem({ command, category: CATEGORY });
  }
}
