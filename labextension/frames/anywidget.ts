/** Runs an anywidget front-end module (AFM), with a model that stands for its widget in the page. */

{
  type Listener = (...values: unknown[]) => void;
  type Hook = (context: Fields) => unknown;
  interface Hooks {
    initialize?: Hook;
    render?: Hook;
  }

  const state = new Map<string, unknown>();
  let unsaved: Fields = {};
  let listeners: { name: string; listen: Listener; context: unknown }[] = [];

  const emit = (name: string, ...values: unknown[]) => {
    for (const each of listeners.filter(each => each.name === name)) {
      each.listen.apply(each.context, values);
    }
  };
  const isSame = (a: unknown, b: unknown): boolean =>
    Object.is(a, b) ||
    (!!a &&
      !!b &&
      (a.constructor === Object || Array.isArray(a)) &&
      a.constructor === b.constructor &&
      Object.keys(a).length === Object.keys(b).length &&
      Object.entries(a).every(([key, each]) => isSame(each, (b as Fields)[key])));
  const change = (fields: Fields) => {
    const changed = Object.entries(fields).filter(([key, value]) => !isSame(state.get(key), value));
    changed.forEach(([key, value]) => state.set(key, value));
    for (const [key, value] of changed) {
      model.changed = Object.fromEntries(changed);
      emit(`change:${key}`, model, value);
    }
    return changed.length && emit('change', model);
  };
  // Functions, and what else JSON lacks, cannot be posted. Binary values can.
  const plain = (value: unknown): unknown => {
    if (!value || typeof value !== 'object' || value instanceof ArrayBuffer || ArrayBuffer.isView(value)) {
      return typeof value === 'function' ? undefined : value;
    }
    if ('toJSON' in value) {
      return JSON.parse(JSON.stringify(value));
    }
    return Array.isArray(value)
      ? value.map(plain)
      : Object.fromEntries(Object.entries(value).map(([key, each]) => [key, plain(each)]));
  };
  const alone = () =>
    Promise.reject(new Error('A sealed widget cannot hold another. Put both in an ipywidgets box.'));

  /** For altair's JupyterChart, unless it has chosen a background. The kernel's own stays as it is. */
  const themed = (spec: Fields | null) => {
    const config = (spec?.config ?? {}) as Fields;
    if (!theme.dark || !String(spec?.$schema).includes('/vega') || spec?.background || config.background) {
      return spec;
    }
    const ink = { fill: '#e0e0e0' };
    const style = { 'guide-label': ink, 'guide-title': ink, 'group-title': ink, ...(config.style as Fields) };
    const axis = { domainColor: '#999', gridColor: '#555', tickColor: '#999', ...(config.axis as Fields) };
    return { ...spec, background: 'transparent', config: { ...config, style, axis } };
  };
  theme.changed = () =>
    String((state.get('spec') as Fields | null)?.$schema).includes('/vega') && emit('change:spec', model);

  const model = {
    changed: {} as Fields,
    get: (key: string) => (key === 'spec' ? themed(state.get(key) as Fields | null) : state.get(key)),
    set(key: string | Fields, value?: unknown) {
      const fields = typeof key === 'string' ? { [key]: value } : key;
      Object.assign(unsaved, fields);
      change(fields);
    },
    save_changes() {
      room.tell({ type: 'update', state: plain(unsaved) as Fields });
      unsaved = {};
    },
    send(content: unknown, _?: unknown, buffers: DataView[] = []) {
      room.tell({ type: 'custom', content: plain(content), buffers });
    },
    on(names: string, listen: Listener, context?: unknown) {
      listeners.push(...names.split(' ').map(name => ({ name, listen, context })));
    },
    off(name?: string | null, listen?: Listener | null) {
      listeners = listeners.filter(
        each => (name && each.name !== name) || (listen && each.listen !== listen)
      );
    },
    widget_manager: { get_model: alone }
  };

  const invoke = (name: string, msg: unknown, { buffers = [] }: { buffers?: DataView[] } = {}) =>
    new Promise(resolve => {
      const id = String(Math.random());
      model.on('msg:custom', function hear(answer, answered) {
        if ((answer as Fields).id === id) {
          model.off('msg:custom', hear);
          resolve([(answer as Fields).response, answered]);
        }
      });
      model.send({ id, kind: 'anywidget-command', name, msg }, undefined, buffers);
    });

  const start = async () => {
    const [source, look] = [String(state.get('_esm')), room.add('style', '', document.head)];
    const restyle = () => (look.textContent = (state.get('_css') as string | undefined) ?? '');
    model.on('change:_css', restyle);
    restyle();
    let module: Hooks & { default?: Hooks | (() => Promise<Hooks>) };
    try {
      module = (await import(
        URL.createObjectURL(new Blob([source], { type: 'text/javascript' }))
      )) as typeof module;
    } catch (error) {
      if (!/(^|\bfrom\s*["']|\bimport\s*["'])https?:/.test(source.trim())) {
        throw error;
      }
      return room.note('this widget loads its code from the network. Use one that bundles its code in _esm.');
    }
    const hooks = (typeof module.default === 'function' ? await module.default() : module.default) ?? module;
    const context = { model, signal: new AbortController().signal, experimental: { invoke } };
    await hooks.initialize?.(context);
    await hooks.render?.({ ...context, el: room.add('div'), host: { getWidget: alone, getModel: alone } });
  };

  let started: Promise<unknown> | undefined;
  room.hear = async message => {
    if (message.type === 'start') {
      change(message.state);
      return (started = start());
    }
    // What comes while the module loads must reach its listeners, and in order.
    await Promise.race([started?.catch(() => {}), new Promise(resolve => setTimeout(resolve, 5000))]);
    if (message.type === 'update') {
      change(message.state);
    } else if (message.type === 'custom') {
      emit('msg:custom', message.content, message.buffers);
    }
  };
}
