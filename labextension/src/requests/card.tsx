/** One open request, with its answers. Every word of it comes from the server. */

import React, { useState } from 'react';

import { answer, trust } from '../actions/grants';
import { Answer, GrantRequest } from '../api';
import { Icon, TextButton } from '../controls';
import { sandboxIcon } from '../icons';
import { NotebookSandbox } from '../notebook/model';
import { Parts } from '../parts';
import { TRUST } from '../wording';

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
  const [host, setHost] = useState('');
  const again = request.needs_rerun ? cell : null;
  const reply = (word: Answer, rerun: string | null) => () =>
    answer(parts, model, request, word, rerun, request.needs_host ? host.trim() : null);
  const lacksHost = request.needs_host && !host.trim();
  const button = (label: string, act: () => Promise<void>, primary = false, isOff = lacksHost) => (
    <TextButton
      label={label}
      subject={request.shown}
      primary={primary}
      disabled={isBusy || disabled || isOff}
      onClick={async () => {
        if (isSteady?.() ?? true) {
          setBusy(true);
          await act();
          setBusy(false);
        }
      }}
    />
  );
  return (
    <div className="cw-Request" role="group" aria-label={`Request to ${request.kind}: ${request.shown}`}>
      <div className="cw-Request-seal" aria-hidden>
        <Icon icon={sandboxIcon} />
        Sandbox
      </div>
      <div className="cw-Request-body">
        <p className="cw-Request-title">{request.title}</p>
        {!request.title.includes(request.shown) && <code>{request.shown}</code>}
        {request.is_waiting && (
          <p className="cw-Request-line">
            The cell waits for your answer. {request.line && <code>{request.line}</code>}
          </p>
        )}
        <p className="cw-Request-exposes">{request.exposes}</p>
        {request.needs_host && (
          <input
            type="text"
            className="cw-Request-host"
            aria-label="The host that may be sent it"
            placeholder="Its host, such as api.example.com"
            spellCheck={false}
            value={host}
            onChange={event => setHost(event.target.value)}
          />
        )}
        <div className="cw-Request-answers">
          {button(again ? 'Allow and run again' : 'Allow', reply('yes', again), true)}
          {button('Always for this project', reply('always', again))}
          {request.trust_covers && button('Trust this project', () => trust(parts, model, again))}
          {button('No', reply('no', null), false, false)}
        </div>
        {request.trust_covers && <p className="cw-Request-trust">{TRUST}</p>}
      </div>
    </div>
  );
}
