/** The inner frame, where an output is drawn. This comes first, whatever its kind. */

// eslint-disable-next-line @typescript-eslint/no-unused-vars -- The scripts that follow this one use it.
const room = (() => {
  const { port1: shell, port2 } = new MessageChannel();
  const nonce = document.currentScript?.nonce ?? '';
  const notes = new Set<string>();
  const parts = {
    hear: (message: ToRoom): unknown => message,
    tell: (message: ToPage) => shell.postMessage(message),
    add<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, text = '', to: Element = document.body) {
      return to.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
    },
    note(text: string): void {
      if (!notes.has(text) && notes.size < 5) {
        notes.add(text);
        parts.add('div', `Cellwall: ${text.slice(0, 500)}`).className = 'note';
      }
    },
    /** A frame cannot download. The page shows the picture, and asks. */
    async offer(url: string): Promise<void> {
      const image = Object.assign(new Image(), { src: url });
      await image.decode();
      const canvas = Object.assign(document.createElement('canvas'), {
        width: image.width,
        height: image.height
      });
      canvas.getContext('2d')?.drawImage(image, 0, 0);
      parts.tell({ type: 'picture', use: 'save', url: canvas.toDataURL() });
    },
    load(source: string): void {
      document.head.append(Object.assign(document.createElement('script'), { nonce, text: source }));
    }
  };
  shell.onmessage = async ({ data }: MessageEvent<ToRoom>) => {
    try {
      await (data.type === 'theme' ? theme.wear(data.theme) : parts.hear(data));
    } catch (error) {
      parts.note(`this output failed. ${String(error)}`);
    }
  };
  addEventListener('DOMContentLoaded', () => {
    const measure = () => parts.tell({ type: 'height', pixels: document.body.scrollHeight });
    new ResizeObserver(measure).observe(document.body);
    // What is placed absolutely changes no box's size.
    new MutationObserver(() => requestAnimationFrame(measure)).observe(document.body, { childList: true });
    parent.postMessage('room', '*', [port2]);
  });
  // Libraries save by a click on a link, which is often not in the document.
  const isSaving = (link: HTMLAnchorElement | null) => {
    if (link?.download) {
      parts.offer(link.href).catch(() => parts.note('only a picture can be saved from an output.'));
    }
    return !!link?.download;
  };
  for (const name of ['click', 'dispatchEvent'] as const) {
    // eslint-disable-next-line @typescript-eslint/unbound-method
    const usual = HTMLElement.prototype[name];
    Object.assign(HTMLAnchorElement.prototype, {
      [name](this: HTMLAnchorElement, ...rest: unknown[]): unknown {
        return isSaving(this) || Reflect.apply(usual, this, rest);
      }
    });
  }
  addEventListener('click', ({ target }) => target instanceof Element && isSaving(target.closest('a')));
  // They revoke its address at once, before the picture has been read.
  const revoke = URL.revokeObjectURL.bind(URL);
  URL.revokeObjectURL = url => void setTimeout(revoke, 10_000, url);
  // bokeh first asks for a name, and a sandboxed frame shows no dialog.
  self.prompt = (_, usual) => usual ?? null;
  // Chromium ignores the policy's `webrtc` directive. This stops the plain use, though not a child frame's.
  Reflect.deleteProperty(self, 'RTCPeerConnection');
  Reflect.deleteProperty(self, 'webkitRTCPeerConnection');
  return parts;
})();
