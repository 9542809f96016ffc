/** The outer frame. Only the host's script runs here: it asks the person, and then opens the room. */

{
  const MOST_HEIGHT = 2000;
  // So that an output cannot slide the button under a click that was meant for something else.
  const STILL_FOR_MS = 500;
  const OUT_OF_VIEW_MS = 3000;
  const element = (id: string) => document.getElementById(id) as HTMLElement;
  const read = (id: string): unknown => JSON.parse(element(id).textContent ?? '');
  const order = read('order') as FrameOrder;
  const { port1: page, port2 } = new MessageChannel();
  const tell = (message: ToPage) => page.postMessage(message);
  let frame: HTMLIFrameElement | undefined;
  let room: MessagePort | undefined;
  let worn: ToRoom | undefined;
  let library = '';

  const fit = (pixels: number) => tell({ type: 'height', pixels: Math.min(Math.ceil(pixels), MOST_HEIGHT) });
  const say = (text: string) => (element('said').textContent = `Cellwall: ${text}`);

  const open = () => {
    const nonce = crypto.getRandomValues(new Uint32Array(4)).join('');
    const source = (read('room') as string).replaceAll('NONCE', nonce);
    room?.close();
    room = undefined;
    frame?.remove();
    frame = document.createElement('iframe');
    frame.setAttribute('sandbox', 'allow-scripts');
    frame.srcdoc = order.kind === 'page' ? source + String(order.content) : source;
    element('waiting').hidden = true;
    document.body.append(frame);
  };

  // Any other frame can post here too, and the room's script may be hostile.
  addEventListener('message', ({ source, ports }) => {
    if (!room && source === frame?.contentWindow && ports[0]) {
      room = ports[0];
      room.onmessage = ({ data }: MessageEvent<ToPage>) => {
        if (data.type === 'height') {
          fit(Math.max(Number(data.pixels) || 0, order.least ?? 0));
        } else if (data.type === 'picture' && data.use === 'still') {
          return order.library && !read('library') && tell(data);
        } else if (data.type === 'update' || data.type === 'custom' || data.type === 'picture') {
          tell(data);
        }
      };
      room.postMessage(worn ?? {});
      room.postMessage({ type: 'draw', content: order.kind === 'page' ? '' : order.content, library });
      tell({ type: 'ready' });
    }
  });

  page.onmessage = ({ data }: MessageEvent<ToShell>) => {
    if (data.type === 'theme') {
      theme.wear(data.theme);
      worn = data;
      room?.postMessage(data);
    } else if (data.type === 'leave') {
      element('always').hidden = !data.canRemember;
      if (data.runs && order.asks && !frame) {
        open();
      }
    } else if (data.type === 'library') {
      library = data.source ?? '';
      return library
        ? open()
        : say(`this server lacks ${order.library}. Run the cell again to draw the chart.`);
    } else if (data.type === 'reload') {
      return frame && open();
    } else {
      room?.postMessage(data);
    }
  };
  parent.postMessage({ cellwallFrame: 1 }, '*', [port2]);

  // eslint-disable-next-line no-restricted-syntax -- The host has sanitised it, as for Jupyter's own page.
  element('still').innerHTML = order.still ?? '';
  new ResizeObserver(() => frame || (order.asks && fit(element('waiting').offsetHeight))).observe(
    element('waiting')
  );

  const drawChart = async () => {
    const packed = read('library') as string;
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
      const button = element(id) as HTMLButtonElement;
      setTimeout(() => (button.disabled = false), STILL_FOR_MS);
      button.onclick = () => {
        open();
        tell({ type: 'allowed', always: id === 'always' });
      };
    }
  } else if (order.library) {
    // Each chart has to load its library, so those in view go first.
    void new Promise<void>(resolve => {
      const look = new IntersectionObserver(seen => seen.some(each => each.isIntersecting) && resolve());
      look.observe(document.documentElement);
      setTimeout(resolve, OUT_OF_VIEW_MS * (1 + 4 * Math.random()));
    }).then(drawChart);
  } else {
    open();
  }
}
