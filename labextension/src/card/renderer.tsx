/** Shows the files that a cell wrote, under that cell. */

import { IRenderMime } from '@jupyterlab/rendermime';
import { ReactWidget, saveIcon } from '@jupyterlab/ui-components';
import { Debouncer } from '@lumino/polling';
import React from 'react';

import { isReplaced, rewritten, saveAll } from '../actions/saving';
import { Api, Artifact, ArtifactKey } from '../api';
import { TextButton } from '../controls';
import { Parts } from '../parts';
import { ArtifactCard } from './card';
import { CARD_MIME, Listing, readListing } from './listing';

const DISK_EVENTS = /^(granted|applied|reverted|undone)$/;

/** A card lists only the first of a cell's files. The rest follow them in the notebook's records. */
async function withUnlisted(api: Api, notebook: string, listed: ArtifactKey[]): Promise<ArtifactKey[]> {
  const records = (await api.artifacts(notebook)).filter(each => !isReplaced(each));
  const keys = records.map(({ sha256, path }) => sha256 + path);
  const wanted = listed.map(({ sha256, path }) => sha256 + path);
  let start = keys.length - wanted.length;
  while (start >= 0 && !wanted.every((key, index) => keys[start + index] === key)) {
    start--;
  }
  if (start < 0) {
    return listed;
  }
  const runOf = ({ sandbox, cell, cell_id }: Artifact) => `${sandbox} ${cell} ${cell_id}`;
  const run = runOf(records[start]);
  // A save is recorded too, so the match may be an earlier save of only some of the files.
  while (start > 0 && runOf(records[start - 1]) === run) {
    start--;
  }
  const end = records.findIndex((each, index) => index > start && runOf(each) !== run);
  const found = records.slice(start, end < 0 ? undefined : end);
  return [...new Map(found.map(each => [`${each.root}/${each.path}`, each])).values()];
}

class CardList extends ReactWidget implements IRenderMime.IRenderer {
  private _listing: Listing = { files: [], notes: [] };
  private _looks = 0;
  private _soon = new Debouncer(() => this._lookAgain(), 200);

  constructor(
    private _parts: Parts,
    private _resolver: IRenderMime.IResolver | null
  ) {
    super();
    this.addClass('cw-Cards');
    _parts.preferences.changed.connect(() => this.update(), this);
    _parts.monitor.heard.connect((_, { event }) => DISK_EVENTS.test(event) && void this._soon.invoke(), this);
    rewritten.connect((_, paths) => {
      if (this._listing.files.some(each => paths?.includes(each.path) ?? true)) {
        void this._soon.invoke();
      }
    }, this);
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    const listing = readListing(model.data[CARD_MIME]);
    rewritten.emit(listing.files.map(each => each.path));
    this._listing = listing;
    this.update();
    return Promise.resolve();
  }

  /** Since its cell ran, a file may have been put in place, or replaced by another version. */
  private _lookAgain(): void {
    this._looks++;
    this.update();
  }

  protected render(): JSX.Element {
    // A document's resolver follows its path through renames.
    const notebook = () => {
      const path = (this._resolver as { path?: string } | null)?.path;
      return path?.endsWith('.ipynb') ? this._parts.app.serviceManager.contents.localPath(path) : undefined;
    };
    const { files, notes } = this._listing;
    const saveWritten = (path = notebook()) =>
      path &&
      saveAll(this._parts, path, () =>
        notes.length ? withUnlisted(this._parts.api, path, files) : Promise.resolve(files)
      );
    return (
      <>
        {files.map((file, index) => (
          <ArtifactCard
            key={`${index} ${file.sha256} ${file.path}`}
            file={file}
            notebook={notebook}
            looks={this._looks}
            parts={this._parts}
          />
        ))}
        {notes.map((note, index) => (
          <p key={index} className="cw-note">
            {note}
          </p>
        ))}
        {files.length > 1 && notebook() && (
          <div className="cw-Cards-foot">
            <TextButton label="Save all" icon={saveIcon} onClick={() => saveWritten()} />
          </div>
        )}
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
