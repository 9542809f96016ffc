"use strict";
const room = (() => {
    const { port1: shell, port2 } = new MessageChannel();
    const nonce = document.currentScript?.nonce ?? '';
    const notes = new Set();
    const parts = {
        hear: (message) => message,
        tell: (message) => shell.postMessage(message),
        add(tag, text = '', to = document.body) {
            return to.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
        },
        note(text) {
            if (!notes.has(text) && notes.size < 5) {
                notes.add(text);
                parts.add('div', `Cellwall: ${text.slice(0, 500)}`).className = 'note';
            }
        },
        async offer(url) {
            const image = Object.assign(new Image(), { src: url });
            await image.decode();
            const canvas = Object.assign(document.createElement('canvas'), {
                width: image.width,
                height: image.height
            });
            canvas.getContext('2d')?.drawImage(image, 0, 0);
            parts.tell({ type: 'picture', use: 'save', url: canvas.toDataURL() });
        },
        load(source) {
            document.head.append(Object.assign(document.createElement('script'), { nonce, text: source }));
        }
    };
    shell.onmessage = async ({ data }) => {
        try {
            await (data.type === 'theme' ? theme.wear(data.theme) : parts.hear(data));
        }
        catch (error) {
            parts.note(`this output failed. ${String(error)}`);
        }
    };
    addEventListener('DOMContentLoaded', () => {
        const measure = () => parts.tell({ type: 'height', pixels: document.body.scrollHeight });
        new ResizeObserver(measure).observe(document.body);
        new MutationObserver(() => requestAnimationFrame(measure)).observe(document.body, { childList: true });
        parent.postMessage('room', '*', [port2]);
    });
    const isSaving = (link) => {
        if (link?.download) {
            parts.offer(link.href).catch(() => parts.note('only a picture can be saved from an output.'));
        }
        return !!link?.download;
    };
    for (const name of ['click', 'dispatchEvent']) {
        const usual = HTMLElement.prototype[name];
        Object.assign(HTMLAnchorElement.prototype, {
            [name](...rest) {
                return isSaving(this) || Reflect.apply(usual, this, rest);
            }
        });
    }
    addEventListener('click', ({ target }) => target instanceof Element && isSaving(target.closest('a')));
    const revoke = URL.revokeObjectURL.bind(URL);
    URL.revokeObjectURL = url => void setTimeout(revoke, 10_000, url);
    self.prompt = (_, usual) => usual ?? null;
    Reflect.deleteProperty(self, 'RTCPeerConnection');
    Reflect.deleteProperty(self, 'webkitRTCPeerConnection');
    return parts;
})();
