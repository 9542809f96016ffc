"use strict";
{
    const MOST_HEIGHT = 2000;
    const STILL_FOR_MS = 500;
    const OUT_OF_VIEW_MS = 3000;
    const element = (id) => document.getElementById(id);
    const read = (id) => JSON.parse(element(id).textContent ?? '');
    const order = read('order');
    const { port1: page, port2 } = new MessageChannel();
    const tell = (message) => page.postMessage(message);
    let frame;
    let room;
    let worn;
    let library = '';
    const fit = (pixels) => tell({ type: 'height', pixels: Math.min(Math.ceil(pixels), MOST_HEIGHT) });
    const say = (text) => (element('said').textContent = `Cellwall: ${text}`);
    const open = () => {
        const nonce = crypto.getRandomValues(new Uint32Array(4)).join('');
        const source = read('room').replaceAll('NONCE', nonce);
        room?.close();
        room = undefined;
        frame?.remove();
        frame = document.createElement('iframe');
        frame.setAttribute('sandbox', 'allow-scripts');
        frame.srcdoc = order.kind === 'page' ? source + String(order.content) : source;
        element('waiting').hidden = true;
        document.body.append(frame);
    };
    addEventListener('message', ({ source, ports }) => {
        if (!room && source === frame?.contentWindow && ports[0]) {
            room = ports[0];
            room.onmessage = ({ data }) => {
                if (data.type === 'height') {
                    fit(Math.max(Number(data.pixels) || 0, order.least ?? 0));
                }
                else if (data.type === 'picture' && data.use === 'still') {
                    return order.library && !read('library') && tell(data);
                }
                else if (data.type === 'update' || data.type === 'custom' || data.type === 'picture') {
                    tell(data);
                }
            };
            room.postMessage(worn ?? {});
            room.postMessage({ type: 'draw', content: order.kind === 'page' ? '' : order.content, library });
            tell({ type: 'ready' });
        }
    });
    page.onmessage = ({ data }) => {
        if (data.type === 'theme') {
            theme.wear(data.theme);
            worn = data;
            room?.postMessage(data);
        }
        else if (data.type === 'leave') {
            element('always').hidden = !data.canRemember;
            if (data.runs && order.asks && !frame) {
                open();
            }
        }
        else if (data.type === 'library') {
            library = data.source ?? '';
            return library
                ? open()
                : say(`this server lacks ${order.library}. Run the cell again to draw the chart.`);
        }
        else if (data.type === 'reload') {
            return frame && open();
        }
        else {
            room?.postMessage(data);
        }
    };
    parent.postMessage({ cellwallFrame: 1 }, '*', [port2]);
    element('still').innerHTML = order.still ?? '';
    new ResizeObserver(() => frame || (order.asks && fit(element('waiting').offsetHeight))).observe(element('waiting'));
    const drawChart = async () => {
        const packed = read('library');
        if (packed) {
            const bytes = new Blob([Uint8Array.from(atob(packed), each => each.charCodeAt(0))]);
            library = await new Response(bytes.stream().pipeThrough(new DecompressionStream('gzip'))).text();
            return open();
        }
        tell({ type: 'library', id: order.library ?? '' });
        setTimeout(() => worn || say("this chart needs Cellwall's extension, or its cell run again."), 2000);
    };
    if (order.asks) {
        element('question').hidden = false;
        for (const id of ['once', 'always']) {
            const button = element(id);
            setTimeout(() => (button.disabled = false), STILL_FOR_MS);
            button.onclick = () => {
                open();
                tell({ type: 'allowed', always: id === 'always' });
            };
        }
    }
    else if (order.library) {
        void new Promise(resolve => {
            const look = new IntersectionObserver(seen => seen.some(each => each.isIntersecting) && resolve());
            look.observe(document.documentElement);
            setTimeout(resolve, OUT_OF_VIEW_MS * (1 + 4 * Math.random()));
        }).then(drawChart);
    }
    else {
        open();
    }
}
