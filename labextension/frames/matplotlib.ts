/** A front end for ipympl's canvas. The sandbox sends only pictures and text, so it needs no leave. */

{
  const TOOLS = { home: 'Home', back: 'Back', forward: 'Forward', pan: 'Pan', zoom: 'Zoom' };
  const POINTER = {
    pointerdown: 'button_press',
    pointerup: 'button_release',
    pointermove: 'motion_notify',
    dblclick: 'dblclick',
    pointerenter: 'figure_enter',
    pointerleave: 'figure_leave',
    wheel: 'scroll'
  };
  const state: Fields = {};
  const send = (type: string, fields: Fields = {}) =>
    room.tell({ type: 'custom', content: { type, ...fields }, buffers: [] });
  const text = (key: string) => (typeof state[key] === 'string' ? state[key] : '');

  const build = () => {
    const [bar, box] = [room.add('div'), room.add('div')];
    const [canvas, band] = [room.add('canvas', '', box), room.add('div', '', box)];
    box.style.position = 'relative';
    canvas.style.cssText = 'display:block;touch-action:none;outline:0';
    Object.assign(canvas, { tabIndex: 0, role: 'img', oncontextmenu: () => false });
    const buttons = Object.entries(TOOLS).map(([name, label]) =>
      Object.assign(room.add('button', label, bar), { name, onclick: () => send('toolbar_button', { name }) })
    );
    const [title, readout] = [room.add('b', '', bar), room.add('span', '', bar)];
    bar.className = 'bar';

    let moved = 0;
    for (const [name, type] of Object.entries(POINTER)) {
      const pass = (event: Event) => {
        const { offsetX, offsetY, button, buttons, deltaY, pointerId } = event as PointerEvent & WheelEvent;
        if (type === 'motion_notify' && event.timeStamp - moved < 33) {
          return;
        } else if (type === 'motion_notify') {
          moved = event.timeStamp;
        } else if (type === 'button_press') {
          canvas.setPointerCapture(pointerId);
        } else if (type === 'scroll' && state.capture_scroll) {
          event.preventDefault();
        }
        const modifiers = ['ctrl', 'alt', 'shift', 'meta'].filter(key => Reflect.get(event, `${key}Key`));
        const [x, y] = [offsetX * devicePixelRatio, offsetY * devicePixelRatio];
        send(type, { x, y, button: Math.max(button, 0), buttons, modifiers, step: deltaY < 0 ? 1 : -1 });
      };
      canvas.addEventListener(name, pass, { passive: false });
    }
    canvas.onkeydown = ({ key, repeat }) => repeat || send('key_press', { key: `k${key}` });
    canvas.onkeyup = ({ key }) => send('key_release', { key: `k${key}` });

    const show = () => {
      const [x, y, width, height] = ['x', 'y', 'width', 'height'].map(key =>
        Number(state[`_rubberband_${key}`])
      );
      canvas.ariaLabel = title.textContent = state.header_visible ? text('_figure_label') : '';
      readout.textContent = state.footer_visible ? text('_message') : '';
      canvas.style.cursor = text('_cursor').replace(/[^a-z-]/g, '');
      buttons.forEach(each => (each.hidden = !state.toolbar_visible || state.toolbar_visible === 'hidden'));
      band.style.cssText = `position:absolute;pointer-events:none;left:${x}px;top:${y}px;width:${width}px;height:${height}px;outline:${width ? 1 : 0}px dashed #000`;
    };
    const paint = async (bytes: BlobPart, isWhole: boolean) => {
      const picture = await createImageBitmap(new Blob([bytes]));
      if (isWhole) {
        Object.assign(canvas, { width: picture.width, height: picture.height });
        canvas.style.width = `${picture.width / devicePixelRatio}px`;
      }
      canvas.getContext('2d')?.drawImage(picture, 0, 0);
    };
    let painted = Promise.resolve();
    const hear = (told: Fields, [bytes]: DataView[]) => {
      if (told.type === 'binary') {
        const isWhole = state._image_mode !== 'diff';
        painted = painted.then(() => paint(bytes as BlobPart, isWhole)).catch(() => {});
      } else if (told.type === 'draw') {
        send('draw');
      } else if (told.type === 'resize') {
        send('refresh');
      } else if (told.type === 'navigate_mode') {
        buttons.slice(3).forEach(each => (each.ariaPressed = String(each.name.toUpperCase() === told.mode)));
      } else if (told.type === 'rubberband') {
        const [x0, y0, x1, y1] = [told.x0, told.y0, told.x1, told.y1].map(
          each => Number(each) / devicePixelRatio
        );
        Object.assign(state, {
          _rubberband_x: Math.min(x0, x1),
          _rubberband_y: canvas.clientHeight - Math.max(y0, y1),
          _rubberband_width: Math.abs(x1 - x0),
          _rubberband_height: Math.abs(y1 - y0)
        });
      } else if (told.type === 'save') {
        room.note('a sealed figure cannot download. Use savefig, and the file is offered under the cell.');
      }
    };
    // The kernel may be busy with another cell, so the picture that came with the widget is shown first.
    const [, still] = /^(?:data:image\/png;base64,)?([\w+/=]+)$/.exec(text('_data_url')) ?? [];
    if (still) {
      hear({ type: 'binary' }, [
        new DataView(Uint8Array.from(atob(still), each => each.charCodeAt(0)).buffer)
      ]);
    }
    send('set_dpi_ratio', { dpi_ratio: devicePixelRatio });
    ['send_image_mode', 'initialized', 'refresh'].forEach(type => send(type));
    return { show, hear };
  };

  let figure: ReturnType<typeof build> | undefined;
  room.hear = message => {
    if (message.type === 'start' || message.type === 'update') {
      Object.assign(state, message.state);
      figure ??= message.type === 'start' ? build() : undefined;
    } else if (message.type === 'custom') {
      figure?.hear(JSON.parse((message.content as { data: string }).data) as Fields, message.buffers);
    }
    figure?.show();
  };
}
