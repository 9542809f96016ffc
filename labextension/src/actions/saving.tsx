/** Saving artifacts at their own paths: one, all of them, or a version that was replaced. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import { Signal } from '@lumino/signaling';
import React from 'react';

import { Artifact, ArtifactKey, Skipped } from '../api';
import { Parts } from '../parts';
import { count } from '../wording';
import { EXPIRED } from './artifacts';
import { announce, attempt, confirm, withProgress } from './feedback';

const KEPT = 'The present version is kept as an artifact.';

/** The artifacts' paths at which the user's disk may now have another version. Null stands for any. */
export const rewritten = new Signal<object, string[] | null>({});

export const isReplaced = ({ marks }: Artifact): boolean => marks.includes('replaced');

export function saveLabel(artifact: Artifact): string {
  return isReplaced(artifact) ? 'Put back' : artifact.root ? 'Save in project' : 'Save beside notebook';
}

function risks({ not_passive, warning }: Artifact): string {
  const runs = `This kind of file can run, or steer a program, outside the sandbox (${not_passive}).`;
  const said = [not_passive && runs, warning && `It ${warning}.`].filter(Boolean);
  return said.length
    ? `${said.join(' ')} Sandboxed code wrote it, so read it before you run or open it.`
    : '';
}

export async function save({ api }: Parts, key: ArtifactKey, notebook: string): Promise<void> {
  await attempt('The file was not saved', async () => {
    const { artifact, destination, destination_taken } = await api.preview(key, notebook);
    if (!artifact) {
      throw new Error(EXPIRED);
    }
    const name = destination ?? artifact.path;
    const risk = isReplaced(artifact) ? '' : risks(artifact);
    if (destination && risk && !(await confirm(`Save ${name}?`, risk, 'Save anyway'))) {
      return;
    }
    const [title, question, label] = isReplaced(artifact)
      ? ['Put Back?', `Put the earlier version of "${name}" back?`, 'Put back']
      : ['Overwrite File?', `"${name}" already exists. Overwrite it?`, 'Overwrite'];
    if (destination_taken && !(await confirm(title, `${question} ${KEPT}`, label))) {
      return;
    }
    const { path } = await withProgress(`Saving ${name}…`, api.save(artifact, notebook, destination_taken));
    rewritten.emit([artifact.path]);
    announce(`Saved ${path}.`);
  });
}

/** Lists the files, and with `label` asks whether to go on. */
async function tell(title: string, text: string, files: Skipped[], label?: string): Promise<boolean> {
  const body = (
    <div className="cw-Skipped">
      <p>{text}</p>
      <ul>
        {files.map(({ path, why }) => (
          <li key={path}>
            <bdi>{path}</bdi> <span className="cw-detail">{why}</span>
          </li>
        ))}
      </ul>
    </div>
  );
  const buttons = label
    ? [Dialog.cancelButton({ label: 'Skip' }), Dialog.warnButton({ label })]
    : [Dialog.okButton()];
  return (await showDialog({ title, body, buttons, defaultButton: 0 })).button.accept;
}

/** Plain data is saved at once. Code, and whatever would replace a file, is named and asked about. */
export async function saveAll(
  { api }: Parts,
  notebook: string,
  choose?: () => Promise<ArtifactKey[]>
): Promise<void> {
  await attempt('The files were not saved', async () => {
    let saved = 0;
    const left: Record<Skipped['reason'], Skipped[]> = { active: [], taken: [], refused: [] };
    const round = async (files: ArtifactKey[] | undefined, active: boolean, overwrite: boolean) => {
      const result = await withProgress('Saving…', api.saveAll(notebook, files, active, overwrite));
      rewritten.emit(null);
      saved += result.saved.length;
      result.skipped.forEach(each => left[each.reason].push(each));
    };
    await round(await choose?.(), false, false);
    const runs =
      'These can run, or steer a program, outside the sandbox. ' +
      'Sandboxed code wrote them, so read them before you run or open them.';
    if (
      left.active.length &&
      (await tell('Save Code and Configuration?', runs, left.active, 'Save anyway'))
    ) {
      await round(left.active, true, false);
    }
    const exist = 'These already exist. The present versions are kept as artifacts.';
    if (left.taken.length && (await tell('Overwrite Files?', exist, left.taken, 'Overwrite'))) {
      await round(left.taken, true, true);
    }
    if (left.refused.length) {
      await tell('Some Files Were Not Saved', 'They can still be downloaded.', left.refused);
    }
    if (saved) {
      announce(`Saved ${count(saved, 'file')}.`);
    }
  });
}
