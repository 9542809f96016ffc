/** The bar that offers a notebook's last session to a kernel which has run nothing yet. */

import { ReactWidget } from '@jupyterlab/ui-components';
import { BoxLayout } from '@lumino/widgets';
import React from 'react';

import { restoreCheckpoint } from '../actions/checkpoints';
import { Checkpoint, LAST_SESSION } from '../api';
import { Icon, TextButton } from '../controls';
import { restoreIcon } from '../icons';
import { Parts } from '../parts';
import { moment, size } from '../wording';
import { NotebookSandbox } from './model';

const HEIGHT = 36;

export function offerResume(model: NotebookSandbox, parts: Parts): void {
  // Once a session was declined or overtaken, restarting the kernel does not offer it again.
  let settled: string | undefined;
  let bar: ReactWidget | null = null;
  const header = model.panel.contentHeader;

  function render(last: Checkpoint): JSX.Element {
    const dismiss = () => {
      settled = last.id;
      update();
    };
    return (
      <section className="cw-Resume" aria-label="Last session">
        <Icon icon={restoreIcon} />
        <span className="cw-Resume-text">
          This notebook's variables were kept at {moment(last.created)} ({size(last.size)}).
        </span>
        <TextButton
          primary
          label="Resume where you left off"
          onClick={() => model.canOperate && restoreCheckpoint(parts, model, last)}
        />
        <TextButton label="Dismiss" onClick={dismiss} />
      </section>
    );
  }

  function update(): void {
    const last = model.checkpoints?.find(each => each.name === LAST_SESSION);
    const sandbox = model.sandbox;
    if (sandbox?.used && sandbox.state !== 'stopped' && !sandbox.move && bar) {
      settled = last?.id;
    }
    const isOffered =
      last && last.id !== settled && sandbox?.used === false && parts.preferences.isOn('offerResume');
    if (isOffered && !bar) {
      bar = ReactWidget.create(render(last));
      bar.node.style.minHeight = `${HEIGHT}px`;
      BoxLayout.setSizeBasis(bar, HEIGHT);
      header.addWidget(bar);
    } else if (!isOffered && bar) {
      bar.dispose();
      bar = null;
    }
  }

  model.changed.connect(update);
}
