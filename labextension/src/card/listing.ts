/** Reads an artifact card's data. It may come from a saved notebook, so nothing about it is assumed. */

import { ArtifactKey } from '../api';

export const CARD_MIME = 'application/vnd.cellwall.artifacts+json';
const MOST = 50;

export interface ListedFile extends ArtifactKey {
  /** Why it was not exported. */
  why: string | null;
  /** Whether it is the host's version, which the cell's replaced. */
  isReplaced: boolean;
}

export interface Listing {
  files: ListedFile[];
  notes: string[];
}

export function listAt(data: unknown, name: string): unknown[] {
  const value = (data as Record<string, unknown> | null)?.[name];
  return Array.isArray(value) ? value.slice(0, MOST) : [];
}

function isKey(value: unknown): value is ArtifactKey {
  const { path, sha256 } = (value ?? {}) as Record<string, unknown>;
  // The digest becomes part of a URL.
  return (
    typeof path === 'string' &&
    path.length <= 4096 &&
    typeof sha256 === 'string' &&
    /^[0-9a-f]{64}$/.test(sha256)
  );
}

function readFile(key: ArtifactKey): ListedFile {
  const { why } = key as { why?: unknown };
  return {
    path: key.path,
    sha256: key.sha256,
    why: typeof why === 'string' ? why : null,
    isReplaced: listAt(key, 'marks').includes('replaced')
  };
}

export function readListing(data: unknown): Listing {
  return {
    files: listAt(data, 'artifacts').filter(isKey).map(readFile),
    notes: listAt(data, 'notes').filter(note => typeof note === 'string')
  };
}
