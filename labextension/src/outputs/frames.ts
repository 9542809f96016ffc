/** Serves the sealed frames in the page: their height, the theme, chart libraries, and remembered leave. */

import { INotebookTracker } from '@jupyterlab/notebook';

import { Api } from '../api';
import { Pictures } from './pictures';

const FRAMES = '.cellwall-frame > iframe';
const REMEMBERED = 'cellwall:runs-scripts';
const MOST_REMEMBERED = 50;
const MOST_HEIGHT = 2000;
const VARIABLES = [
  ...[0, 1, 2, 3].flatMap(n => [
    `ui-font-color${n}`,
    `content-font-color${n}`,
    `layout-color${n}`,
    `border-color${n}`,
    `brand-color${n}`
  ]),
  ...['ui-font-family', 'ui-font-size1', 'content-font-family', 'content-font-size1', 'code-font-family']
].map(name => `--jp-${name}`);

/** What a widget's view does with the messages of its own frame. */
export type Bridge = (message: ToPage) => void;

function currentTheme(): ToShell {
  const style = getComputedStyle(document.body);
  const variables = Object.fromEntries(VARIABLES.map(name => [name, style.getPropertyValue(name)]));
  return { type: 'theme', theme: { dark: document.body.dataset.jpThemeLight === 'false', variables } };
}

function remembered(): string[] {
  return (localStorage.getItem(REMEMBERED) ?? '').split(' ');
}

export class Frames {
  readonly bridges = new WeakMap<Element, Bridge>();
  private _ports = new WeakMap<Element, MessagePort>();
  /** A frame loads again whenever the notebook moves its node. */
  private _allowed = new WeakSet<Element>();
  private _pictures = new Pictures();
  private _libraries = new Map<string, Promise<string>>();

  constructor(
    private _api: Api,
    private _notebooks: INotebookTracker
  ) {
    _notebooks.widgetAdded.connect((_, { context }) => this._pictures.saveWith(context.model));
    // A room can post to the page too, but it is not one of these. No output can make such a node.
    window.addEventListener('message', ({ data, source, ports }: MessageEvent<Fields | null>) => {
      const frame = data?.cellwallFrame === 1 && this._all().find(each => each.contentWindow === source);
      if (frame && ports[0]) {
        this._greet(frame, ports[0]);
      }
    });
    const wear = () => this._all().forEach(frame => this.tell(frame, currentTheme()));
    new MutationObserver(wear).observe(document.body, { attributeFilter: ['data-jp-theme-name'] });
    // The theme's style sheet arrives after its name is set.
    document.body.addEventListener('load', ({ target }) => target instanceof HTMLLinkElement && wear(), true);
  }

  tell(frame: Element, message: ToShell): void {
    this._ports.get(frame)?.postMessage(message);
  }

  runsScripts(kernel: string | undefined): boolean {
    return !!kernel && remembered().includes(kernel);
  }

  remember(kernel: string, runs: boolean): void {
    const others = remembered().filter(each => each !== kernel);
    localStorage.setItem(
      REMEMBERED,
      [...others, ...(runs ? [kernel] : [])].slice(-MOST_REMEMBERED).join(' ')
    );
    this._all().forEach(frame => this._tellLeave(frame));
  }

  private _all(): HTMLIFrameElement[] {
    return [...document.querySelectorAll<HTMLIFrameElement>(FRAMES)];
  }

  private _kernelOf(frame: Element): string | undefined {
    return this._notebooks.find(panel => panel.node.contains(frame))?.sessionContext.session?.kernel?.id;
  }

  /** Also once a notebook has its kernel, which is after its saved outputs are shown. */
  refresh(): void {
    this._all().forEach(frame => this._tellLeave(frame));
  }

  private _tellLeave(frame: Element): void {
    const kernel = this._kernelOf(frame);
    const runs = this._allowed.has(frame) || this.runsScripts(kernel);
    this.tell(frame, { type: 'leave', runs, canRemember: !!kernel });
  }

  private _greet(frame: HTMLIFrameElement, port: MessagePort): void {
    this._ports.get(frame)?.close();
    this._ports.set(frame, port);
    port.onmessage = ({ data }: MessageEvent<ToPage>) => void this._hear(frame, data);
    this.tell(frame, currentTheme());
    this._tellLeave(frame);
  }

  private async _hear(frame: HTMLIFrameElement, message: ToPage): Promise<void> {
    if (message.type === 'height') {
      const box = frame.parentElement as HTMLElement;
      // A height that the person has dragged it to stays.
      if (box.style.height === (box.dataset.fitted ?? box.style.height) && frame.offsetWidth) {
        box.dataset.fitted = box.style.height = `${Math.min(Number(message.pixels), MOST_HEIGHT)}px`;
      }
    } else if (message.type === 'allowed') {
      this._allowed.add(frame);
      const kernel = this._kernelOf(frame);
      if (message.always && kernel) {
        this.remember(kernel, true);
      }
    } else if (message.type === 'picture') {
      await (message.use === 'still'
        ? this._pictures.keep(frame, message.url)
        : this._pictures.offer(message.url));
    } else if (message.type === 'library') {
      const loading = this._libraries.get(message.id) ?? this._api.library(message.id);
      this._libraries.set(message.id, loading);
      const source = await loading.catch(() => (this._libraries.delete(message.id), null));
      this.tell(frame, { type: 'library', source });
    } else {
      this.bridges.get(frame)?.(message);
    }
  }
}
