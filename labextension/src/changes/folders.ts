/** Sorts changes into their folders. Paths start at the project, whose own is the empty one. */

import { Change } from '../api';

export interface Folder {
  path: string;
  folders: Folder[];
  files: Change[];
  /** Of the changes in it and below it. */
  count: number;
}

export function parentOf(path: string): string {
  return path.slice(0, Math.max(path.lastIndexOf('/'), 0));
}

/** Those that an action on this path reaches. The two ends of a rename go together. */
export function within(changes: Change[], path: string): Change[] {
  const isIn = (each: string | null) => each === path || !!each?.startsWith(`${path}/`);
  return path ? changes.filter(each => isIn(each.path) || isIn(each.from)) : changes;
}

/** A folder that holds nothing but one other folder gives its place to that one. */
export function byFolder(changes: Change[]): Folder {
  const root: Folder = { path: '', folders: [], files: [], count: 0 };
  const known = new Map([['', root]]);
  function folderAt(path: string): Folder {
    let folder = known.get(path);
    if (!folder) {
      known.set(path, (folder = { path, folders: [], files: [], count: 0 }));
      folderAt(parentOf(path)).folders.push(folder);
    }
    return folder;
  }
  function finished(folder: Folder): Folder {
    folder.folders = folder.folders.map(finished);
    folder.count = folder.folders.reduce((sum, each) => sum + each.count, folder.files.length);
    return folder.path && !folder.files.length && folder.folders.length === 1 ? folder.folders[0] : folder;
  }
  changes.forEach(each => folderAt(parentOf(each.path)).files.push(each));
  return finished(root);
}
