/** Taking an artifact out: to the browser's downloads, or beside the notebook. */

import { PathExt } from '@jupyterlab/coreutils';

import { Artifact, ArtifactKey } from '../api';
import { Parts } from '../parts';
import { announce, attempt, confirm, withProgress } from './feedback';

const EXPIRED = 'This artifact has expired. Run its cell again to make it anew.';

export async function download({ api }: Parts, key: ArtifactKey, notebook?: string): Promise<void> {
  await attempt('The file was not downloaded', async () => {
    // A browser reports a link that fails only as a broken download.
    if (!(await api.preview(key, notebook)).artifact) {
      throw new Error(EXPIRED);
    }
    const link = document.createElement('a');
    link.href = api.downloadUrl(key, notebook);
    link.download = '';
    link.click();
  });
}

function risks({ not_passive, warning }: Artifact): string {
  const runs = `This kind of file can run, or steer a program, outside the sandbox (${not_passive}).`;
  const said = [not_passive && runs, warning && `It ${warning}.`].filter(Boolean);
  return said.length
    ? `${said.join(' ')} Sandboxed code wrote it, so read it before you run or open it.`
    : '';
}

export async function saveBeside({ api }: Parts, key: ArtifactKey, notebook: string): Promise<void> {
  await attempt('The file was not saved', async () => {
    const { artifact, name_taken } = await api.preview(key, notebook);
    if (!artifact) {
      throw new Error(EXPIRED);
    }
    const name = PathExt.basename(artifact.path);
    const risk = risks(artifact);
    if (risk && !(await confirm(`Save ${name}?`, risk, 'Save anyway'))) {
      return;
    }
    const clash = `"${name}" already exists beside the notebook. Overwrite it?`;
    if (name_taken && !(await confirm('Overwrite File?', clash, 'Overwrite'))) {
      return;
    }
    const { path } = await withProgress(`Saving ${name}…`, api.save(artifact, notebook, name_taken));
    announce(`Saved ${path}.`);
  });
}
