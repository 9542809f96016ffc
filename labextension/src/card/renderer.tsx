/** Shows the files that a cell wrote, under that cell. */

import { IRenderMime } from '@jupyterlab/rendermime';
import { ReactWidget } from '@jupyterlab/ui-components';
import React from 'react';

import { Parts } from '../parts';
import { ArtifactCard } from './card';
import { CARD_MIME, Listing, readListing } from './listing';

class CardList extends ReactWidget implements IRenderMime.IRenderer {
  private _listing: Listing = { files: [], notes: [] };

  constructor(
    private _parts: Parts,
    private _resolver: IRenderMime.IResolver | null
  ) {
    super();
    this.addClass('cw-Cards');
    _parts.preferences.changed.connect(() => this.update(), this);
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this._listing = readListing(model.data[CARD_MIME]);
    this.update();
    return Promise.resolve();
  }

  protected render(): JSX.Element {
    // A document's resolver follows its path through renames.
    const notebook = () => {
      const path = (this._resolver as { path?: string } | null)?.path;
      return path?.endsWith('.ipynb') ? this._parts.app.serviceManager.contents.localPath(path) : undefined;
    };
    return (
      <>
        {this._listing.files.map((file, index) => (
          <ArtifactCard
            key={`${index} ${file.sha256} ${file.path}`}
            file={file}
            notebook={notebook}
            parts={this._parts}
          />
        ))}
        {this._listing.notes.map((note, index) => (
          <p key={index} className="cw-note">
            {note}
          </p>
        ))}
      </>
    );
  }
}

export function cardFactory(parts: Parts): IRenderMime.IRendererFactory {
  return {
    // Safe in an untrusted notebook: the data only names a stored file, and the server describes that.
    safe: true,
    mimeTypes: [CARD_MIME],
    defaultRank: 1,
    createRenderer: options => new CardList(parts, options.resolver)
  };
}
