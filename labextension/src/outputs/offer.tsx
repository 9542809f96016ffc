/** Text that a cell offers for the notebook, as `%load` does. Only a person's click puts it there. */

import { INotebookTracker } from '@jupyterlab/notebook';
import { IRenderMime } from '@jupyterlab/rendermime';
import { ReactWidget } from '@jupyterlab/ui-components';
import React from 'react';

import { TextButton } from '../controls';

const MIME = 'application/vnd.cellwall.offer+json';

class Offer extends ReactWidget implements IRenderMime.IRenderer {
  private _text = '';
  private _replaces = false;

  constructor(private _notebooks: INotebookTracker) {
    super();
    this.addClass('cw-Offer');
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    const { text, replace } = (model.data[MIME] ?? {}) as Fields;
    // What is put in the cell is what was shown, so nothing in it may be invisible or reorder the rest.
    this._text = (typeof text === 'string' ? text : '')
      .replace(/\r\n?/g, '\n')
      .replace(/(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}]/gu, '\ufffd');
    this._replaces = replace === true;
    this.update();
    return Promise.resolve();
  }

  protected render(): JSX.Element {
    return (
      <>
        <TextButton
          label={this._replaces ? 'Put in this cell' : 'Put in a new cell'}
          onClick={() => this._put()}
        />
        <span className="cw-note">The sandbox wrote this text, so read it before you run it.</span>
        <pre>{this._text}</pre>
      </>
    );
  }

  private _put(): void {
    const notebook = this._notebooks.find(panel => panel.node.contains(this.node))?.content;
    if (notebook?.model) {
      const own = notebook.widgets.findIndex(cell => cell.node.contains(this.node));
      if (this._replaces && own >= 0) {
        notebook.widgets[own].model.sharedModel.setSource(this._text);
      } else {
        const place = (own < 0 ? notebook.activeCellIndex : own) + 1;
        notebook.model.sharedModel.insertCell(place, { cell_type: 'code', source: this._text });
      }
    }
  }
}

export function offerFactory(notebooks: INotebookTracker): IRenderMime.IRendererFactory {
  return { safe: true, mimeTypes: [MIME], defaultRank: 1, createRenderer: () => new Offer(notebooks) };
}
