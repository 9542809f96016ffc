/** Small controls that several views share. */

import { LabIcon } from '@jupyterlab/ui-components';
import React from 'react';

interface ButtonProps {
  label: string;
  /** What the button acts on, for those who hear the page and cannot see the row. */
  subject?: string;
  icon?: LabIcon;
  disabled?: boolean;
  onClick: () => unknown;
}

function common({ label, subject, disabled, onClick }: ButtonProps): React.ComponentProps<'button'> {
  return {
    type: 'button',
    disabled,
    'aria-label': subject && `${label}: ${subject}`,
    onClick: () => void onClick()
  };
}

export function Icon({ icon }: { icon: LabIcon }): JSX.Element {
  return (
    <span className="cw-icon" aria-hidden>
      <icon.react tag={null} />
    </span>
  );
}

export function IconButton(props: ButtonProps & { icon: LabIcon }): JSX.Element {
  return (
    <button className="cw-button cw-mod-icon" title={props.label} {...common(props)}>
      <Icon icon={props.icon} />
    </button>
  );
}

export function TextButton(props: ButtonProps & { primary?: boolean }): JSX.Element {
  return (
    <button className={`cw-button${props.primary ? ' cw-mod-primary' : ''}`} {...common(props)}>
      {props.icon && <Icon icon={props.icon} />}
      {props.label}
    </button>
  );
}

export function MemoryMeter({ used, limit }: { used: number; limit: number }): JSX.Element {
  const share = Math.min(used / limit, 1);
  return (
    <span className={`cw-meter${share > 0.85 ? ' cw-mod-high' : ''}`} aria-hidden>
      <span style={{ width: used ? `max(${share * 100}%, 3px)` : 0 }} />
    </span>
  );
}
