/**
 * Runs Vega in a worker. A spec's expressions can reach any object from an event and assign to it, such as
 * `location.href`. A worker has no document, no navigation and no WebRTC, and the policy refuses its requests.
 */

/* eslint-disable @typescript-eslint/no-unused-vars */
function vegaWorker(loadLibrary: () => void): void {
  interface View {
    signal(name: string, value?: unknown): unknown;
    addSignalListener(name: string, listen: (name: string, value: unknown) => void): View;
    runAsync(): Promise<View>;
  }
  const scope = self as unknown as {
    vegaEmbed(container: unknown, spec: Fields, options: Fields): Promise<{ view: View }>;
  };
  const tell = (message: FromVega) => postMessage(message);
  const style = new Proxy(
    { removeProperty: (name: string) => tell({ type: 'style', name, value: '' }) },
    { set: (_, name, value) => (tell({ type: 'style', name: String(name), value: String(value) }), true) }
  );
  const node = { style, setAttribute() {}, removeAttribute() {} };
  const container = {
    ...node,
    classList: { add() {}, remove() {}, toggle() {} },
    childNodes: [] as unknown[],
    clientWidth: 0,
    clientHeight: 300,
    appendChild: (child: object) => container.childNodes.push(Object.assign(child, { parentNode: container }))
  };
  let chart: OffscreenCanvas | undefined;
  let view: View | undefined;

  const asNode = (canvas: OffscreenCanvas) =>
    Object.assign(canvas, node, { tagName: 'canvas', getBoundingClientRect: () => ({ left: 0, top: 0 }) });
  // Vega empties its container just before it makes the canvas that it draws on.
  let isNext = false;
  Object.defineProperty(container, 'textContent', { set: () => (isNext = true) });
  const createElement = () => {
    const canvas = (isNext && chart) || new OffscreenCanvas(1, 1);
    isNext = false;
    return asNode(canvas);
  };
  class Picture extends OffscreenCanvas {
    complete = false;
    onload = () => {};
    onerror = () => {};
    constructor() {
      super(1, 1);
    }
    set src(url: string) {
      const bytes = Uint8Array.from(atob(url.split(',')[1]), each => each.charCodeAt(0));
      createImageBitmap(new Blob([bytes])).then(bitmap => {
        Object.assign(this, { width: bitmap.width, height: bitmap.height, complete: true });
        this.getContext('2d')?.drawImage(bitmap, 0, 0);
        this.onload();
      }, this.onerror);
    }
  }
  const refuse = (what: string) => {
    tell({ type: 'note', text: `${what} from a URL or file was not loaded. Put it in the chart instead.` });
    return Promise.reject(new Error('refused'));
  };
  const loader = {
    load: () => refuse('data'),
    sanitize: (href: string, { context }: Fields) =>
      context !== 'image'
        ? Promise.reject(new Error('refused'))
        : /^data:image\/\w+;base64,/.test(href)
          ? Promise.resolve({ href })
          : refuse('an image')
  };
  const rowsOf = (value: unknown): [string, string][] => {
    const text = (each: unknown) => (typeof each === 'string' ? each : JSON.stringify(each));
    if (value && typeof value === 'object') {
      return Object.entries(value).map(([name, each]) => [name, text(each)]);
    }
    return value === undefined || value === null || value === '' ? [] : [['', text(value)]];
  };
  const darkLook = (ink = '#e0e0e0', line = '#555') => ({
    background: 'transparent',
    view: { stroke: line },
    title: { color: ink, subtitleColor: ink },
    style: { 'guide-label': { fill: ink }, 'guide-title': { fill: ink }, 'group-title': { fill: ink } },
    axis: { domainColor: '#999', gridColor: line, tickColor: '#999' }
  });

  async function draw({ spec, canvas, dark, ratio }: ToVega & { type: 'draw' }): Promise<void> {
    Object.assign(self, { window: self });
    loadLibrary();
    const document = { createElement, body: container };
    Object.assign(self, { document, devicePixelRatio: ratio, HTMLElement: OffscreenCanvas, Image: Picture });
    const isDark = dark && !spec.background && !(spec.config as Fields | undefined)?.background;
    const isVega = /\/vega\/v/.test(String(spec.$schema)) || 'marks' in spec;
    const ink = { color: '#e0e0e0' };
    const bindings: VegaBinding[] = [];
    const withoutControls = (compiled: { signals?: { name: string; bind?: Fields }[] }) => ({
      ...compiled,
      signals: compiled.signals?.map(({ bind, ...signal }) => {
        bindings.push(...(bind ? [{ ...bind, signal: signal.name }] : []));
        return signal;
      })
    });
    const listen = canvas.addEventListener.bind(canvas);
    canvas.addEventListener = (name: string, listener: EventListener) => {
      listen(name, listener);
      return name === 'wheel' && tell({ type: 'zooms' });
    };
    chart = canvas;
    const { view: drawn } = await scope.vegaEmbed(
      container,
      { ...spec, usermeta: undefined },
      {
        mode: isVega ? 'vega' : 'vega-lite',
        config: isDark ? { ...darkLook(), ...(isVega ? {} : { text: ink, rule: ink }) } : {},
        renderer: 'canvas',
        actions: false,
        defaultStyle: false,
        loader,
        patch: withoutControls,
        tooltip: (...[, , , value]: unknown[]) => tell({ type: 'tooltip', rows: rowsOf(value) })
      }
    );
    view = drawn;
    tell({
      type: 'drawn',
      bindings,
      label: typeof spec.description === 'string' ? spec.description : 'Chart'
    });
    for (const { signal: name } of bindings) {
      tell({ type: 'signal', name, value: drawn.signal(name) });
      drawn.addSignalListener(name, (_, value) => tell({ type: 'signal', name, value }));
    }
  }

  onmessage = async ({ data }: MessageEvent<ToVega>) => {
    try {
      if (data.type === 'signal') {
        view?.signal(data.name, data.value);
        return void (await view?.runAsync());
      }
      container.clientWidth = data.width;
      if (data.type === 'draw') {
        return await draw(data);
      }
      for (const target of data.isOnChart ? [chart, self] : [self]) {
        target?.dispatchEvent(Object.assign(new Event(data.name), data.fields));
      }
    } catch (error) {
      tell({ type: 'note', text: `this chart could not be drawn. ${String(error)}` });
    }
  };
}
