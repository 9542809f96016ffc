/**
 * Runs Vega in a worker. A spec's expressions can reach any object from an event and assign to it, such as
 * `location.href`. A worker has no document, no navigation and no WebRTC, and the policy refuses its requests.
 */

/* eslint-disable @typescript-eslint/no-unused-vars */
function vegaWorker(loadLibrary: () => void): void {
  interface View {
    initialize(container: unknown): View;
    hover(): View;
    tooltip(show: (handler: unknown, event: unknown, item: unknown, value: unknown) => void): View;
    signal(name: string, value?: unknown): unknown;
    addSignalListener(name: string, listen: (name: string, value: unknown) => void): View;
    runAsync(): Promise<View>;
  }
  const scope = self as unknown as {
    vegaLite: { compile(spec: Fields, options: Fields): { spec: Fields } };
    vega: {
      parse(spec: Fields, config: Fields): { bindings: VegaBinding[] };
      View: new (runtime: unknown, options: Fields) => View;
    };
  };
  const tell = (message: FromVega) => postMessage(message);
  const style = new Proxy(
    { removeProperty: (name: string) => tell({ type: 'style', name, value: '' }) },
    { set: (_, name, value) => (tell({ type: 'style', name: String(name), value: String(value) }), true) }
  );
  const node = { style, setAttribute() {}, removeAttribute() {} };
  const container = {
    ...node,
    childNodes: [] as unknown[],
    clientWidth: 0,
    clientHeight: 300,
    appendChild: (child: object) => container.childNodes.push(Object.assign(child, { parentNode: container }))
  };
  let next: OffscreenCanvas | undefined;
  let chart: OffscreenCanvas | undefined;
  let view: View | undefined;

  const createElement = () => {
    const canvas = next ?? new OffscreenCanvas(1, 1);
    next = undefined;
    return Object.assign(canvas, node, {
      tagName: 'canvas',
      getBoundingClientRect: () => ({ left: 0, top: 0 })
    });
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
    const config = isDark ? { ...darkLook(), text: { color: '#e0e0e0' }, rule: { color: '#e0e0e0' } } : {};
    const runtime = isVega
      ? scope.vega.parse(spec, isDark ? darkLook() : {})
      : scope.vega.parse(scope.vegaLite.compile(spec, { config }).spec, {});
    const bindings = runtime.bindings.splice(0);
    const drawn = (view = new scope.vega.View(runtime, { renderer: 'canvas', loader }));
    const listen = canvas.addEventListener.bind(canvas);
    canvas.addEventListener = (name: string, listener: EventListener) => {
      listen(name, listener);
      return name === 'wheel' && tell({ type: 'zooms' });
    };
    drawn.tooltip((_, __, ___, value) => tell({ type: 'tooltip', rows: rowsOf(value) }));
    next = chart = canvas;
    await drawn.initialize(container).hover().runAsync();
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
