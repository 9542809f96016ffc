/** Reads an artifact card's data. It may come from a saved notebook, so nothing about it is assumed. */

import { ArtifactKey } from '../api';

export const CARD_MIME = 'application/vnd.cellwall.artifacts+json';
const MOST = 50;

export interface Listing {
  files: ArtifactKey[];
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

export function readListing(data: unknown): Listing {
  return {
    files: listAt(data, 'artifacts').filter(isKey),
    notes: listAt(data, 'notes').filter(note => typeof note === 'string')
  };
}
