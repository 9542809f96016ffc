/** The bar that offers the state from before a loss, until the user takes or dismisses it. */

import { ReactWidget } from '@jupyterlab/ui-components';
import { BoxLayout } from '@lumino/widgets';
import React from 'react';

import { rewind, whereTo } from '../actions/steps';
import { Step } from '../api';
import { Icon, TextButton } from '../controls';
import { undoIcon } from '../icons';
import { Parts } from '../parts';
import { count } from '../wording';
import { NotebookSandbox } from './model';

const HEIGHT = 36;

const keyOf = (step: Step) => `cellwall-loss-dismissed:${step.before_loss}`;

export function offerUndoAfterLoss(model: NotebookSandbox, parts: Parts): void {
  let shown: { bar: ReactWidget; key: string } | null = null;
  let dismissed: string | null = null;

  function isDismissed(step: Step): boolean {
    try {
      return dismissed === keyOf(step) || sessionStorage.getItem(keyOf(step)) !== null;
    } catch {
      return false;
    }
  }

  function dismiss(step: Step): void {
    dismissed = keyOf(step);
    try {
      sessionStorage.setItem(dismissed, '');
    } catch {
      // The storage is full or forbidden, so a reload brings the bar back.
    }
    update();
  }

  function bringBack(): Promise<void> | undefined {
    const step = model.steps.find(each => each.before_loss);
    const cells = step?.undo ?? 1;
    const warning = cells > 1 ? `This takes back the last ${count(cells, 'cell')}.` : undefined;
    return step && model.canOperate ? rewind(parts, model, step, warning) : undefined;
  }

  function render(step: Step): JSX.Element {
    return (
      <section className="cw-Resume" aria-label="Lost variables">
        <Icon icon={undoIcon} />
        <span className="cw-Resume-text">The kernel lost its variables. They were kept {whereTo(step)}.</span>
        <TextButton primary label="Bring them back" onClick={bringBack} />
        <TextButton label="Dismiss" onClick={() => dismiss(step)} />
      </section>
    );
  }

  function update(): void {
    const step = model.steps.find(each => each.before_loss && !isDismissed(each));
    if (shown?.key !== (step && keyOf(step))) {
      shown?.bar.dispose();
      shown = step ? { bar: ReactWidget.create(render(step)), key: keyOf(step) } : null;
      if (shown) {
        shown.bar.node.style.minHeight = `${HEIGHT}px`;
        BoxLayout.setSizeBasis(shown.bar, HEIGHT);
        model.panel.contentHeader.addWidget(shown.bar);
      }
    }
  }

  model.changed.connect(update);
}
