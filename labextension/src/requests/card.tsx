/** One open request, with its answers. Every word of it comes from the server. */

import React, { useState } from 'react';

import { answer } from '../actions/grants';
import { Answer, GrantRequest } from '../api';
import { Icon, TextButton } from '../controls';
import { sandboxIcon } from '../icons';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';

interface CardProps {
  request: GrantRequest;
  /** The cell to run again, if the notebook still has it. */
  cell: string | null;
  model: NotebookSandbox;
  parts: Parts;
  /** Asked at the click, in case the buttons have only just come under the pointer. */
  isSteady?: () => boolean;
  disabled?: boolean;
}

export function RequestCard({ request, cell, model, parts, isSteady, disabled }: CardProps): JSX.Element {
  const [isBusy, setBusy] = useState(false);
  const button = (label: string, reply: Answer, runAgain: boolean, primary = false) => (
    <TextButton
      label={label}
      subject={request.shown}
      primary={primary}
      disabled={isBusy || disabled}
      onClick={async () => {
        if (isSteady?.() ?? true) {
          setBusy(true);
          await answer(parts, model, request, reply, runAgain ? cell : null);
          setBusy(false);
        }
      }}
    />
  );
  const { needs_rerun } = request;
  return (
    <div className="cw-Request" role="group" aria-label={`Request to ${request.kind}: ${request.shown}`}>
      <div className="cw-Request-seal" aria-hidden>
        <Icon icon={sandboxIcon} />
        Sandbox
      </div>
      <div className="cw-Request-body">
        <p className="cw-Request-title">{request.title}</p>
        {!request.title.includes(request.shown) && <code>{request.shown}</code>}
        <p className="cw-Request-exposes">{request.exposes}</p>
        <div className="cw-Request-answers">
          {(!needs_rerun || !cell) && button('Allow', 'yes', false, true)}
          {cell && button('Allow and run again', 'yes', true, needs_rerun)}
          {button('Always for this project', 'always', needs_rerun)}
          {button('No', 'no', false)}
        </div>
      </div>
    </div>
  );
}
