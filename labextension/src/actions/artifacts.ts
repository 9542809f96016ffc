/** Taking an artifact to the browser's downloads. */

import { ArtifactKey } from '../api';
import { Parts } from '../parts';
import { attempt } from './feedback';

export const EXPIRED = 'This artifact has expired. Run its cell again to make it anew.';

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
