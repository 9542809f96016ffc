/** The server extension's routes. Its openapi.yaml describes these types. */

import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';

export const LAST_SESSION = 'last-session';
export const BEFORE_RESTORE = 'before-restore';

export interface Profile {
  memory: number;
  cpus: number;
  disk: number;
  processes: number;
  files: number;
  cell_timeout: number | null;
  output_limit: number;
  idle_timeout: number | null;
  idle_action: 'hibernate' | 'shutdown';
  max_lifetime: number | null;
  mounts: Record<string, string>;
  outputs: 'folder' | 'in_place' | 'none';
}

export interface Sandbox {
  id: string;
  state: 'starting' | 'idle' | 'busy' | 'hibernated' | 'stopped';
  move: 'starting' | 'saving' | 'restoring' | 'hibernating' | 'waking' | 'renaming' | 'stopping' | null;
  backend: string;
  notebook: string | null;
  started_by: 'server' | 'other_jupyter' | 'program';
  profile: Profile | null;
  memory_used: number;
  files_used: number | null;
  sleeps_in: number | null;
  caveat: string | null;
  weaker_limits: string[] | null;
  shared: string | null;
  used: boolean | null;
  cells_in_state: Record<string, number> | null;
  requests_in_state: Record<string, string> | null;
  lost: { message: string } | null;
}

export interface Checkpoint {
  id: string;
  name: string;
  kind: 'named' | 'automatic';
  created: number;
  size: number;
  after_cell: number;
  after_cell_id: string | null;
  after_code: string;
}

export interface ArtifactKey {
  path: string;
  sha256: string;
}

export interface Artifact extends ArtifactKey {
  size: number;
  mime: string;
  warning: string | null;
  not_passive: string | null;
  cell: number | null;
  exported: string | null;
  created: number;
}

export interface Preview {
  artifact: Artifact | null;
  rows: string[][] | null;
  lines: string[] | null;
  name_taken: boolean;
}

type Query = Record<string, string | undefined>;

export class Api {
  constructor(private _settings: ServerConnection.ISettings) {}

  sandboxes(): Promise<Sandbox[]> {
    // Polling must not keep a hub from stopping a server that nobody uses.
    return this._json('GET', this._url('sandboxes', { no_track_activity: '1' }));
  }

  setIdleTimeout(id: string, timeout: string | number | null): Promise<Sandbox> {
    return this._json('PATCH', this._url(`sandboxes/${id}`), { idle_timeout: timeout });
  }

  hibernate(id: string): Promise<Sandbox> {
    return this._json('POST', this._url(`sandboxes/${id}/hibernate`));
  }

  async stop(id: string): Promise<void> {
    await this._request('DELETE', this._url(`sandboxes/${id}`));
  }

  fork(id: string, checkpoint: string | null): Promise<Sandbox> {
    return this._json('POST', this._url(`sandboxes/${id}/fork`), { checkpoint });
  }

  checkpoint(id: string, name: string | null): Promise<Checkpoint> {
    return this._json('POST', this._url(`sandboxes/${id}/checkpoints`), { name });
  }

  restore(id: string, checkpoint: string, undo: boolean): Promise<{ can_undo: boolean }> {
    return this._json('POST', this._url(`sandboxes/${id}/restore`), { checkpoint, undo });
  }

  checkpoints(notebook: string): Promise<Checkpoint[]> {
    return this._json('GET', this._url('checkpoints', { notebook, no_track_activity: '1' }));
  }

  renameCheckpoint(id: string, name: string): Promise<Checkpoint> {
    return this._json('PATCH', this._url(`checkpoints/${id}`), { name });
  }

  async deleteCheckpoint(id: string): Promise<void> {
    await this._request('DELETE', this._url(`checkpoints/${id}`));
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

  save({ sha256, path }: ArtifactKey, notebook: string, overwrite: boolean): Promise<{ path: string }> {
    return this._json('POST', this._url(`artifacts/${sha256}/save`), { path, notebook, overwrite });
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
    const init = { method, body: body && JSON.stringify(body) };
    const response = await ServerConnection.makeRequest(url, init, this._settings).catch(() => {
      throw new Error('The Jupyter server cannot be reached.');
    });
    if (response.ok) {
      return response;
    }
    const answer = (await response.json().catch(() => null)) as { error?: { message?: string } } | null;
    const absent = "Cellwall's server extension is not running. Restart Jupyter, and see its log.";
    throw new Error(
      answer?.error?.message ?? (response.status === 404 ? absent : `The server answered ${response.status}.`)
    );
  }
}
