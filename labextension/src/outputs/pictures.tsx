/** Pictures that sealed frames draw: stills for the saved notebook, and those that a person saves. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import { ICodeCell, IDisplayData } from '@jupyterlab/nbformat';
import { INotebookModel } from '@jupyterlab/notebook';
import React from 'react';

const PNG = /^data:image\/png;base64,[A-Za-z0-9+/=]+$/;
const LONGEST = 8 << 20;
const MOST_STILLS = 500;
const FRAME_END = '</iframe></div>';
// As outputs/frame.py writes it.
const OVER = 'style="position:absolute;top:0;left:0;max-width:100%;background:#fff"';

const isPicture = (url: unknown) => typeof url === 'string' && url.length < LONGEST && PNG.test(url);

export class Pictures {
  /** By the document of their frame. */
  private _stills = new Map<string, string>();
  private _isAsking = false;

  keep(frame: HTMLIFrameElement, url: string): void {
    if (isPicture(url)) {
      this._stills.set(frame.srcdoc, url);
      [...this._stills.keys()].slice(0, -MOST_STILLS).forEach(oldest => this._stills.delete(oldest));
    }
  }

  /** A change to the output itself would draw its chart again, so stills go in only as it is saved. */
  saveWith(model: INotebookModel): void {
    const own = model.toJSON.bind(model);
    model.toJSON = () => {
      const notebook = own() as { cells: ICodeCell[] };
      for (const cell of this._stills.size ? notebook.cells : []) {
        cell.outputs &&= cell.outputs.map(each => this._withStill(each as IDisplayData));
      }
      return notebook;
    };
  }

  private _withStill(output: IDisplayData): IDisplayData {
    const markup = output.data?.['text/html'];
    if (
      typeof markup !== 'string' ||
      !markup.startsWith('<div class="cellwall-frame"') ||
      !markup.endsWith(FRAME_END)
    ) {
      return output;
    }
    const frame = new DOMParser().parseFromString(markup, 'text/html').querySelector('iframe');
    const still = this._stills.get(frame?.srcdoc ?? '');
    const pictured = `${markup.slice(0, -FRAME_END.length)}</iframe><img ${OVER} src="${still}"></div>`;
    return still ? { ...output, data: { ...output.data, 'text/html': pictured } } : output;
  }

  /** Only after a click. The page encodes it anew, so the file holds nothing but the pixels that were shown. */
  async offer(url: string): Promise<void> {
    if (this._isAsking || !navigator.userActivation.isActive || !isPicture(url)) {
      return;
    }
    this._isAsking = true;
    try {
      const image = Object.assign(new Image(), { src: url });
      await image.decode();
      const canvas = new OffscreenCanvas(image.width, image.height);
      canvas.getContext('2d')?.drawImage(image, 0, 0);
      const { button } = await showDialog({
        title: 'Save This Picture?',
        body: (
          <img src={url} alt="The picture" style={{ maxWidth: 480, maxHeight: 320, objectFit: 'contain' }} />
        ),
        buttons: [Dialog.cancelButton(), Dialog.okButton({ label: 'Save' })]
      });
      if (button.accept) {
        const href = URL.createObjectURL(await canvas.convertToBlob());
        Object.assign(document.createElement('a'), { href, download: 'picture.png' }).click();
        setTimeout(() => URL.revokeObjectURL(href), 60_000);
      }
    } finally {
      this._isAsking = false;
    }
  }
}
