import { caretDownIcon } from '@jupyterlab/ui-components';
import React, { useId, useState } from 'react';

import { Icon } from '../controls';

interface SectionProps {
  title: string;
  action?: React.ReactNode;
  children: React.ReactNode;
}

/** Looks like a section of Jupyter's accordions, but is as tall as what it holds. */
export function Section({ title, action, children }: SectionProps): JSX.Element {
  const [isOpen, setOpen] = useState(true);
  const id = useId();
  return (
    <section className="cw-Section" aria-labelledby={id}>
      <div className="cw-Section-head">
        <h3 id={id}>
          <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            <Icon icon={caretDownIcon} />
            {title}
          </button>
        </h3>
        {action}
      </div>
      {isOpen && <div className="cw-Section-body">{children}</div>}
    </section>
  );
}
