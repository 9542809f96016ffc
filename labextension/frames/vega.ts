/** Shows what the worker of vega_worker.ts draws, with its controls and tooltips. Its words stay text. */

{
  const EVENTS =
    'pointerdown pointerup pointermove pointerout mousedown mouseup mousemove click dblclick wheel keydown keyup';
  const KEPT =
    'button buttons deltaX deltaY deltaZ deltaMode key altKey ctrlKey metaKey shiftKey pointerType';
  const INPUTS = /^(range|checkbox|number|color|date|time|datetime-local|month|week|search)$/;

  /** Gives the function that shows a value in it. */
  const control = (binding: VegaBinding, to: Element, set: (value: unknown) => void) => {
    const { input, options = [], labels = [] } = binding;
    const row = room.add('label', `${binding.name ?? binding.signal} `, room.add('div', '', to));
    const named = (index: number) => String(labels[index] ?? options[index]);
    if (input === 'select') {
      const menu = room.add('select', '', row);
      options.forEach((_, index) => room.add('option', named(index), menu));
      menu.onchange = () => set(options[menu.selectedIndex]);
      return (value: unknown) =>
        (menu.selectedIndex = options.findIndex(each => String(each) === String(value)));
    }
    if (input === 'radio') {
      const buttons = options.map((option, index) => {
        const label = room.add('label', '', row.parentElement as Element);
        const button = Object.assign(room.add('input', '', label), { type: 'radio', name: binding.signal });
        label.append(`${named(index)} `);
        button.onchange = () => set(option);
        return button;
      });
      return (value: unknown) =>
        buttons.forEach((each, index) => (each.checked = String(options[index]) === String(value)));
    }
    const field = Object.assign(room.add('input', '', row), {
      type: INPUTS.test(input ?? '') ? input : 'text'
    });
    for (const name of ['min', 'max', 'step', 'placeholder'] as const) {
      field[name] = String(binding[name] ?? '');
    }
    const readout = room.add('span', '', row);
    field.oninput = () =>
      set(input === 'checkbox' ? field.checked : input === 'range' ? field.valueAsNumber : field.value);
    return (value: unknown) => {
      const text = typeof value === 'string' || typeof value === 'number' ? String(value) : '';
      Object.assign(field, input === 'checkbox' ? { checked: !!value } : { value: text });
      readout.textContent = input === 'range' ? ` ${text}` : '';
    };
  };

  /** Gives the function that takes it away again. */
  const draw = (spec: Fields, library: string, chart: HTMLElement) => {
    const source = `(${vegaWorker.toString()})(() => {${library}\n})`;
    const worker = new Worker(URL.createObjectURL(new Blob([source], { type: 'text/javascript' })));
    const tell = (message: ToVega, ...moved: Transferable[]) => worker.postMessage(message, moved);
    const canvas = Object.assign(room.add('canvas', '', chart), { role: 'img' });
    const tooltip = Object.assign(room.add('table', '', chart), { className: 'tooltip' });
    const shows = new Map<string, (value: unknown) => void>();
    const ending = new AbortController();
    let zooms = false;

    worker.onerror = ({ message }) => room.note(`this chart could not be drawn. ${message}`);
    worker.onmessage = ({ data }: MessageEvent<FromVega>) => {
      if (data.type === 'drawn') {
        canvas.ariaLabel = data.label;
        const save = room.add(
          'button',
          'Save picture',
          Object.assign(room.add('div', '', chart), { className: 'bar save' })
        );
        save.onclick = () => room.tell({ type: 'picture', use: 'save', url: canvas.toDataURL() });
        for (const binding of data.bindings) {
          const set = (value: unknown) => tell({ type: 'signal', name: binding.signal, value });
          shows.set(binding.signal, control(binding, chart, set));
        }
      } else if (data.type === 'style' && /^(width|height|cursor)$/.test(data.name)) {
        canvas.style.setProperty(data.name, /^[\w.-]*$/.test(data.value) ? data.value : '');
      } else if (data.type === 'tooltip') {
        tooltip.replaceChildren();
        for (const cells of data.rows.slice(0, 50)) {
          const row = room.add('tr', '', tooltip);
          cells.forEach((text, index) => room.add(index ? 'td' : 'th', text, row));
        }
      } else if (data.type === 'signal') {
        shows.get(data.name)?.(data.value);
      } else if (data.type === 'note') {
        room.note(data.text);
      }
      zooms ||= data.type === 'zooms';
    };

    const pass = (event: Event) => {
      const { clientX = 0, clientY = 0 } = event as MouseEvent;
      const { left, top } = canvas.getBoundingClientRect();
      const fields: Fields = { clientX: clientX - left, clientY: clientY - top };
      KEPT.split(' ').forEach(name => (fields[name] = Reflect.get(event, name) as unknown));
      const isOnChart = event.target === canvas;
      if (isOnChart && event.type === 'wheel' && zooms) {
        event.preventDefault();
      }
      const [isRight, isLow] = [clientX > innerWidth / 2, clientY > innerHeight / 2];
      tooltip.style.inset = `${clientY}px auto auto ${clientX}px`;
      tooltip.style.translate = `${isRight ? 'calc(-100% - 8px)' : '12px'} ${isLow ? '-100%' : '0'}`;
      tell({ type: 'event', name: event.type, isOnChart, fields, width: chart.clientWidth });
    };
    for (const name of [...EVENTS.split(' '), 'resize']) {
      addEventListener(name, pass, { passive: false, signal: ending.signal });
    }
    const moved = canvas.transferControlToOffscreen();
    tell(
      {
        type: 'draw',
        spec,
        canvas: moved,
        dark: theme.dark,
        ratio: devicePixelRatio,
        width: chart.clientWidth
      },
      moved
    );
    return () => {
      worker.terminate();
      ending.abort();
      chart.replaceChildren();
    };
  };

  room.hear = message => {
    if (message.type === 'draw') {
      const chart = Object.assign(room.add('div'), { id: 'chart' });
      let end = draw(message.content as Fields, message.library, chart);
      theme.changed = () => {
        end();
        end = draw(message.content as Fields, message.library, chart);
      };
    }
  };
}
