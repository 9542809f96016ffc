import { LabIcon } from '@jupyterlab/ui-components';

function outline(name: string, shapes: string): LabIcon {
  const svgstr =
    '<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">' +
    '<g class="jp-icon3 jp-icon-selectable" stroke="#616161" stroke-width="2" stroke-linecap="round" ' +
    `stroke-linejoin="round"><g fill="none">${shapes}</g></g></svg>`;
  return new LabIcon({ name: `cellwall:${name}`, svgstr });
}

export const sandboxIcon = outline(
  'sandbox',
  '<path d="M12 2l8.7 5v10L12 22l-8.7-5V7z"/><path d="M8 9l3 3-3 3M13 15h3"/>'
);
export const sleepIcon = outline('sleep', '<path d="M10 3.5A8.6 8.6 0 1 0 20.5 14 7.6 7.6 0 0 1 10 3.5z"/>');
export const forkIcon = outline(
  'fork',
  '<circle cx="6" cy="5" r="2.2"/><circle cx="18" cy="5" r="2.2"/><circle cx="12" cy="19" r="2.2"/>' +
    '<path d="M6 7.5V9l6 4 6-4V7.5M12 13v3.5"/>'
);
export const alwaysIcon = outline('always', '<path d="M2 13l4.5 4.5L16 7M12.5 17l.5.5L22.5 7"/>');
export const restoreIcon = outline('restore', '<path d="M4.5 9A8 8 0 1 1 4.6 15.5M4 4v5h5"/>');
export const undoIcon = outline(
  'undo',
  '<path d="M9 4L4 9l5 5"/><path d="M4 9h10.5a5.5 5.5 0 0 1 0 11H10"/>'
);
export const reuseIcon = outline('reuse', '<path d="M3 12h2M8 12h1M13 5l8 7-8 7z"/>');
