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
    Reflect.deleteProperty(self, 'RTCPeerConnection');
    Reflect.deleteProperty(self, 'webkitRTCPeerConnection');
    return parts;
})();
