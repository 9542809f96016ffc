/** As in JupyterLab, the script finds its output's node in `element`. */

room.hear = message => {
  if (message.type === 'draw') {
    // eslint-disable-next-line @typescript-eslint/no-implied-eval
    (Function('element', message.content as string) as (element: Element) => void)(room.add('div'));
  }
};
