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
  // Chromium ignores the policy's `webrtc` directive. This stops the plain use, though not a child frame's.
  Reflect.deleteProperty(self, 'RTCPeerConnection');
  Reflect.deleteProperty(self, 'webkitRTCPeerConnection');
  return parts;
})();
