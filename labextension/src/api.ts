/** The server extension's routes. `npm run types` generates openapi.d.ts from its openapi.yaml. */

import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

import type { components, paths } from './openapi';

export const LAST_SESSION = 'last-session';
export const BEFORE_RESTORE = 'before-restore';

type Schemas = components['schemas'];

export type Profile = Schemas['Profile'];
export type Sandbox = Schemas['Sandbox'];
export type Checkpoint = Schemas['Checkpoint'];
export type Step = Schemas['Step'];
export type Transcript = Schemas['Transcript'];
export type Undone = Schemas['Undone'];
export type Artifact = Schemas['Artifact'];
export type ArtifactKey = Schemas['ArtifactKey'];
export type Preview = Schemas['Preview'];
export type Skipped = Schemas['Skipped'];
export type GrantRequest = Schemas['Request'];
export type Answer = Schemas['Answer']['answer'];
export type Grant = Schemas['Grant'];
export type Change = Schemas['Change'];
export type Waiting = Schemas['Waiting'];

/** The JSON that a POST to this route answers with. */
type Posted<Route extends keyof paths> = paths[Route] extends {
  post: { responses: { 200: { content: { 'application/json': infer Answer } } } };
}
  ? Answer
  : never;
type Restored = Posted<'/sandboxes/{sandbox}/restore'>;
type Saved = Posted<'/artifacts/{sha256}/save'>;
type SavedAll = Posted<'/artifacts/save'>;
type Answered = Posted<'/sandboxes/{sandbox}/requests/{request}'>;
type Applied = Posted<'/sandboxes/{sandbox}/changes/apply'>;
type Discarded = Posted<'/sandboxes/{sandbox}/changes/discard'>;
type Reverted = Posted<'/sandboxes/{sandbox}/changes/revert'>;
type Failure = components['responses']['Error']['content']['application/json'];

type Query = Record<string, string | undefined>;

export class Api {
  constructor(private _settings: ServerConnection.ISettings) {}

  async library(id: string): Promise<string> {
    return (await this._request('GET', this._url(`libraries/${encodeURIComponent(id)}`))).text();
  }

  sandboxes(): Promise<Sandbox[]> {
    // Polling must not keep a hub from stopping a server that nobody uses.
    return this._json('GET', this._url('sandboxes', { no_track_activity: '1' }));
  }

  setIdleTimeout(id: string, timeout: string | number | null): Promise<Sandbox> {
    const body: Schemas['SandboxChange'] = { idle_timeout: timeout };
    return this._json('PATCH', this._url(`sandboxes/${id}`), body);
  }

  hibernate(id: string): Promise<Sandbox> {
    return this._json('POST', this._url(`sandboxes/${id}/hibernate`));
  }

  async stop(id: string): Promise<void> {
    await this._request('DELETE', this._url(`sandboxes/${id}`));
  }

  fork(id: string, checkpoint: string | null): Promise<Sandbox> {
    const body: Schemas['ForkOrder'] = { checkpoint };
    return this._json('POST', this._url(`sandboxes/${id}/fork`), body);
  }

  checkpoint(id: string, name: string | null): Promise<Checkpoint> {
    const body: Schemas['NewCheckpoint'] = { name };
    return this._json('POST', this._url(`sandboxes/${id}/checkpoints`), body);
  }

  restore(id: string, checkpoint: string, undo: boolean): Promise<Restored> {
    const body: Schemas['RestoreOrder'] = { checkpoint, undo };
    return this._json('POST', this._url(`sandboxes/${id}/restore`), body);
  }

  transcripts(id: string, after?: string): Promise<{ cursor: string; cells: Transcript[] }> {
    return this._json('GET', this._url(`sandboxes/${id}/transcripts`, { after, no_track_activity: '1' }));
  }

  steps(id: string): Promise<Step[]> {
    return this._json('GET', this._url(`sandboxes/${id}/steps`, { no_track_activity: '1' }));
  }

  undo(id: string, body: Schemas['UndoOrder']): Promise<Undone> {
    return this._json('POST', this._url(`sandboxes/${id}/undo`), body);
  }

  redo(id: string): Promise<Undone> {
    return this._json('POST', this._url(`sandboxes/${id}/redo`));
  }

  nameStep(id: string, step: string, name: string): Promise<Checkpoint> {
    const body: Schemas['CheckpointChange'] = { name };
    return this._json('POST', this._url(`sandboxes/${id}/steps/${step}/checkpoint`), body);
  }

  checkpoints(notebook: string): Promise<Checkpoint[]> {
    return this._json('GET', this._url('checkpoints', { notebook, no_track_activity: '1' }));
  }

  renameCheckpoint(id: string, name: string): Promise<Checkpoint> {
    const body: Schemas['CheckpointChange'] = { name };
    return this._json('PATCH', this._url(`checkpoints/${id}`), body);
  }

  async deleteCheckpoint(id: string): Promise<void> {
    await this._request('DELETE', this._url(`checkpoints/${id}`));
  }

  requests(id: string): Promise<GrantRequest[]> {
    return this._json('GET', this._url(`sandboxes/${id}/requests`, { no_track_activity: '1' }));
  }

  /** The subject goes along, so that nothing is granted but what was shown. */
  async answer(
    id: string,
    request: GrantRequest,
    answer: Answer,
    host: string | null
  ): Promise<Grant | null> {
    const body: Schemas['Answer'] = { answer, subject: request.subject, host };
    return (await this._json<Answered>('POST', this._url(`sandboxes/${id}/requests/${request.id}`), body))
      .grant;
  }

  grants(id: string): Promise<Grant[]> {
    return this._json('GET', this._url(`sandboxes/${id}/grants`, { no_track_activity: '1' }));
  }

  grant(id: string, body: Schemas['NewGrant']): Promise<Grant> {
    return this._json('POST', this._url(`sandboxes/${id}/grants`), body);
  }

  window(id: string, port: string): Promise<{ url: string }> {
    return this._json('POST', this._url(`sandboxes/${id}/ports/${port}/window`));
  }

  async revoke(id: string, grant: string): Promise<void> {
    await this._request('DELETE', this._url(`sandboxes/${id}/grants/${grant}`));
  }

  changes(id: string): Promise<Change[]> {
    return this._json('GET', this._url(`sandboxes/${id}/changes`, { no_track_activity: '1' }));
  }

  async diff(id: string, path: string): Promise<string> {
    const url = this._url(`sandboxes/${id}/changes/diff`, { path });
    return (await this._json<{ diff: string }>('GET', url)).diff;
  }

  applyChanges(id: string, body: Schemas['ApplyOrder']): Promise<Applied> {
    return this._json('POST', this._url(`sandboxes/${id}/changes/apply`), body);
  }

  discardChanges(id: string, body: Schemas['DiscardOrder']): Promise<Discarded> {
    return this._json('POST', this._url(`sandboxes/${id}/changes/discard`), body);
  }

  revertChanges(id: string): Promise<Reverted> {
    return this._json('POST', this._url(`sandboxes/${id}/changes/revert`));
  }

  artifacts(notebook: string): Promise<Artifact[]> {
    return this._json('GET', this._url('artifacts', { notebook }));
  }

  preview({ sha256, path }: ArtifactKey, notebook?: string): Promise<Preview> {
    return this._json('GET', this._url(`artifacts/${sha256}/preview`, { path, notebook }));
  }

  async contents({ sha256, path }: ArtifactKey, notebook?: string): Promise<Blob> {
    return (await this._request('GET', this._url(`artifacts/${sha256}`, { path, notebook }))).blob();
  }

  /** For a link, which can send no header. The browser streams the file to disk. */
  downloadUrl({ sha256, path }: ArtifactKey, notebook?: string): string {
    const _xsrf = /(?:^|; )_xsrf=([^;]*)/.exec(document.cookie)?.[1];
    const token = this._settings.appendToken ? this._settings.token : undefined;
    return this._url(`artifacts/${sha256}`, { path, notebook, _xsrf, token });
  }

  save({ sha256, path }: ArtifactKey, notebook: string, overwrite: boolean): Promise<Saved> {
    const body: Schemas['SaveOrder'] = { path, notebook, overwrite, keep_folders: true };
    return this._json('POST', this._url(`artifacts/${sha256}/save`), body);
  }

  saveAll(
    notebook: string,
    chosen: ArtifactKey[] | undefined,
    active: boolean,
    overwrite: boolean
  ): Promise<SavedAll> {
    const files = chosen?.map(({ path, sha256 }) => ({ path, sha256 }));
    const body: Schemas['SaveAllOrder'] = { notebook, files, active, overwrite };
    return this._json('POST', this._url('artifacts/save'), body);
  }

  private _url(route: string, query: Query = {}): string {
    const given = Object.entries(query).filter((entry): entry is [string, string] => !!entry[1]);
    const search = given.length ? `?${new URLSearchParams(given).toString()}` : '';
    return URLExt.join(this._settings.baseUrl, 'cellwall/v1', route) + search;
  }

  private async _json<T>(method: string, url: string, body?: object): Promise<T> {
    return (await (await this._request(method, url, body)).json()) as T;
  }

  private async _request(method: string, url: string, body?: object): Promise<Response> {
    // The notebook is told of any other caller's restore.
    const headers: Record<string, string> = /\/(restore|undo|redo|apply|discard|revert)$/.test(url)
      ? { 'X-Cellwall-By': 'person' }
      : {};
    const init = { method, headers, body: body && JSON.stringify(body) };
    const response = await ServerConnection.makeRequest(url, init, this._settings).catch(() => {
      throw new Error('The Jupyter server cannot be reached.');
    });
    if (response.ok) {
      return response;
    }
    // Jupyter or a proxy may have answered in the extension's place.
    const answer = (await response.json().catch(() => null)) as Partial<Failure> | null;
    const absent = "Cellwall's server extension is not running. Restart Jupyter, and see its log.";
    throw new Error(
      answer?.error?.message ?? (response.status === 404 ? absent : `The server answered ${response.status}.`)
    );
  }
}
