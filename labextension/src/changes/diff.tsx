/** Shows one change's diff. A cell chose its text. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import React from 'react';

import { attempt, withProgress } from '../actions/feedback';
import { Change } from '../api';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { count, visible } from '../wording';

const MOST_LINES = 3000;
const LONGEST_LINE = 2000;
const LINE_KINDS: Record<string, string> = { '+': 'added', '-': 'deleted', '@': 'place' };

function shown(line: string): string {
  const cut =
    line.length > LONGEST_LINE ? ` … and ${count(line.length - LONGEST_LINE, 'character')} more` : '';
  return line.slice(0, LONGEST_LINE).replace(/\r$/, '').split('\t').map(visible).join('\t') + cut;
}

function Diff({ text, isConflict }: { text: string; isConflict: boolean }) {
  const lines = text.replace(/\n$/, '').split('\n');
  const start = lines.findIndex(line => line.startsWith('@@'));
  return (
    <div className="cw-Diff">
      <p className="cw-note">
        {isConflict && 'You and a cell both changed it. '}Lines with − are in your file, and lines with + are
        the cell's.
      </p>
      <pre tabIndex={0}>
        {lines.slice(0, MOST_LINES).map((line, index) => (
          <div key={index} data-line={start < 0 || index < start ? 'head' : LINE_KINDS[line[0]]}>
            {shown(line)}
          </div>
        ))}
      </pre>
      {lines.length > MOST_LINES && (
        <p className="cw-note">
          … and {count(lines.length - MOST_LINES, 'line')} more. <code>cellwall changes diff</code> shows
          them.
        </p>
      )}
    </div>
  );
}

export async function showDiff({ api }: Parts, model: NotebookSandbox, change: Change): Promise<void> {
  const { sandbox } = model.changes;
  await attempt('It cannot be compared', async () => {
    const text = sandbox && (await withProgress('Comparing…', api.diff(sandbox, change.path)));
    await showDialog({
      title: visible(change.path),
      body: <Diff text={text || 'It is no longer pending.'} isConflict={change.conflict} />,
      buttons: [Dialog.okButton({ label: 'Close' })]
    });
  });
}
