/**
 * Puts each open request under the cell that asked.
 *
 * The cards are a part of the cell, beside its output area and not in it. An output is clipped to its own
 * box, so it can neither cover a card nor draw the card's seal, which stands in the margin of the prompts.
 * No command answers a request, because Markdown and HTML can hold links that run commands.
 */

import { Cell } from '@jupyterlab/cells';
import { ReactWidget } from '@jupyterlab/ui-components';
import { Message } from '@lumino/messaging';
import { PanelLayout } from '@lumino/widgets';
import React from 'react';

import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { RequestCard } from './card';

const SETTLING = 400;

class CellRequests extends ReactWidget {
  private _place: number[] | null = null;
  private _movedAt = performance.now();
  private _isSettled = false;
  private _timer = setInterval(() => this._isSteady(), SETTLING / 4);

  constructor(
    private _cell: Cell,
    private _model: NotebookSandbox,
    private _parts: Parts
  ) {
    super();
    this.addClass('cw-Requests');
    this.node.setAttribute('aria-live', 'polite');
    // The notebook's shortcuts would otherwise take Enter and Space from the buttons.
    this.node.dataset.lmSuppressShortcuts = 'true';
  }

  override dispose(): void {
    clearInterval(this._timer);
    super.dispose();
  }

  protected override onAfterAttach(message: Message): void {
    super.onAfterAttach(message);
    this._place = null;
  }

  protected render(): JSX.Element {
    const cell = this._cell.model.id;
    return (
      <>
        {this._model.permissions.of(cell).map(request => (
          <RequestCard
            key={`${request.id} ${request.subject}`}
            request={request}
            cell={cell}
            model={this._model}
            parts={this._parts}
            isSteady={() => this._isSteady()}
            disabled={!this._isSettled}
          />
        ))}
      </>
    );
  }

  /** An output that changes its height could slide a button under a click that was meant for that output. */
  private _isSteady(): boolean {
    const { bottom } = this.node.getBoundingClientRect();
    // In the window and in the notebook. Scrolling changes only one of them.
    const place = [bottom, bottom + this._model.panel.content.outerNode.scrollTop];
    if (this._place?.every((was, index) => Math.abs(place[index] - was) > 1) ?? true) {
      this._movedAt = performance.now();
    }
    this._place = place;
    const isSettled = performance.now() - this._movedAt >= SETTLING;
    if (isSettled !== this._isSettled) {
      this._isSettled = isSettled;
      this.update();
    }
    return isSettled;
  }
}

export function showRequests(model: NotebookSandbox, parts: Parts): void {
  const shown = new WeakMap<Cell, CellRequests>();
  const notebook = model.panel.content;

  async function reveal(cell: Cell, cards: CellRequests): Promise<void> {
    await notebook.scrollToItem(notebook.widgets.indexOf(cell), 'end');
    await cell.ready;
    await new Promise(resolve => setTimeout(resolve, SETTLING / 4));
    cards.node.scrollIntoView({ block: 'nearest' });
  }

  function update(): void {
    for (const cell of notebook.widgets) {
      const cards = shown.get(cell);
      if (!model.permissions.of(cell.model.id).length) {
        cards?.dispose();
        shown.delete(cell);
      } else if (cards) {
        cards.update();
      } else {
        const made = new CellRequests(cell, model, parts);
        shown.set(cell, made);
        // A cell that has not yet been scrolled to has no parts to come after.
        cell.disposed.connect(() => made.dispose(), made);
        void cell.ready.then(() => made.isDisposed || (cell.layout as PanelLayout).addWidget(made));
        // Run All goes to the last cell, and the notebook would seem to hang. Typing is left in peace.
        if (model.permissions.of(cell.model.id).some(each => each.is_waiting) && notebook.mode !== 'edit') {
          void reveal(cell, made);
        }
      }
    }
  }

  model.changed.connect(update);
  model.panel.content.modelContentChanged.connect(() => model.permissions.requests.length && update(), model);
}
