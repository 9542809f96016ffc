/** Colours the code in Markdown that the host has rendered, as JupyterLab does in its own. */

import { IEditorLanguageRegistry } from '@jupyterlab/codemirror';

import { NotebookSandbox } from '../notebook/model';

const BLOCKS = '.jp-OutputArea .jp-RenderedHTML pre > code[class^="language-"]:not(:has(*))';
const LONGEST = 100_000;

export function colourCode(model: NotebookSandbox, languages: IEditorLanguageRegistry): void {
  const seen = new WeakSet<Element>();
  const colour = async (block: Element) => {
    const code = block.textContent ?? '';
    const language = languages.findBest(block.className.slice('language-'.length), false);
    if (language && code.length < LONGEST && !seen.has(block)) {
      seen.add(block);
      const coloured = document.createElement('div');
      await languages.highlight(code, language, coloured);
      block.replaceChildren(...Array.from(coloured.childNodes));
    }
  };
  const observer = new MutationObserver(changes => {
    const added = model.isSandboxed ? changes.flatMap(change => Array.from(change.addedNodes)) : [];
    added.forEach(
      node => node instanceof Element && node.querySelectorAll(BLOCKS).forEach(each => void colour(each))
    );
  });
  observer.observe(model.panel.content.node, { childList: true, subtree: true });
  model.panel.disposed.connect(() => observer.disconnect());
}
