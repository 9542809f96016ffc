/** The trace that a request leaves among a cell's outputs. Notebooks keep it, so it has no button. */

import { IRenderMime } from '@jupyterlab/rendermime';
import { Widget } from '@lumino/widgets';

import { listAt } from '../card/listing';

const MIME = 'application/vnd.cellwall.requests+json';

class Trace extends Widget implements IRenderMime.IRenderer {
  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    const titles = listAt(model.data[MIME], 'requests')
      .map(each => (each as { title?: unknown } | null)?.title)
      .filter(title => typeof title === 'string');
    this.addClass('cw-Asked');
    this.node.textContent = this.node.title = `Asked when it ran (see %grants): ${titles.join(' ')}`;
    return Promise.resolve();
  }
}

export const requestTraceFactory: IRenderMime.IRendererFactory = {
  safe: true,
  mimeTypes: [MIME],
  defaultRank: 1,
  createRenderer: () => new Trace()
};
