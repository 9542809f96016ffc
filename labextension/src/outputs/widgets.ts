/**
 * The widget that stands in the page for one whose code runs in a sealed frame. The host has put PREFIX before
 * the name of each of the sandbox's fields, so that none is one that ipywidgets acts on.
 */

import { DOMWidgetModel, DOMWidgetView, IJupyterWidgetRegistry } from '@jupyter-widgets/base';
import { JupyterFrontEnd } from '@jupyterlab/application';
import { JSONObject, JSONValue } from '@lumino/coreutils';

import { Frames } from './frames';

const PREFIX = 'sealed:';
const BURST = 1000;
const MOST_A_SECOND = 200;
const MOST_BYTES = 8 << 20; // Jupyter's WebSocket closes at 10 MiB.
const FRESH_STATE_MS = 2000;

function guestsOwn(fields: Fields): Fields {
  const own = Object.entries(fields).filter(([key]) => key.startsWith(PREFIX));
  return Object.fromEntries(own.map(([key, value]) => [key.slice(PREFIX.length), value]));
}

/** Throws for what JSON cannot hold, such as a cycle. */
function sizeOf(message: FromWidget): number {
  let binary = 0;
  const text = JSON.stringify(message, (_, value: unknown) =>
    value instanceof ArrayBuffer || ArrayBuffer.isView(value) ? (binary += value.byteLength) : value
  );
  return text.length + binary;
}

class SealedModel extends DOMWidgetModel {
  /** Whether it has changed since the sandbox last sent all of it. Some widgets keep up only while they run. */
  isBehind = false;

  override set_state(state: Fields): void {
    this.isBehind = !('_edition' in state);
    super.set_state(state);
  }

  /** ipywidgets' own would turn binary values into empty objects. */
  override serialize(state: Fields): JSONObject {
    return { ...state } as JSONObject;
  }

  override send_sync_message(state: JSONObject, callbacks?: unknown): string {
    return super.send_sync_message(guestsOwn(state) as JSONObject, callbacks);
  }
}

function viewFor(frames: Frames): typeof DOMWidgetView {
  return class extends DOMWidgetView {
    override render(): void {
      const model = this.model as SealedModel;
      const frame = document.createElement('iframe');
      const tell = (message: ToShell) => frames.tell(frame, message);
      let [isRunning, isOwnChange, credit, then] = [false, false, BURST, 0];
      let late: number | undefined;

      const start = () => {
        clearTimeout(late);
        [late, isRunning] = [undefined, true];
        tell({ type: 'start', state: guestsOwn(model.attributes as Fields) });
      };
      const pass = (message: FromWidget) => {
        credit = Math.min(BURST, credit + ((Date.now() - then) * MOST_A_SECOND) / 1000) - 1;
        then = Date.now();
        if (credit < 0 || sizeOf(message) > MOST_BYTES) {
          credit = Math.max(credit, 0);
          console.warn('Cellwall dropped a message of a sealed widget, which sent too much.');
        } else if (message.type === 'custom') {
          model.send(
            message.content as JSONValue,
            this.callbacks(),
            [...message.buffers].filter(each => each instanceof ArrayBuffer || ArrayBuffer.isView(each))
          );
        } else {
          const known = Object.entries(message.state).filter(([key]) =>
            Object.hasOwn(model.attributes, PREFIX + key)
          );
          isOwnChange = true;
          model.set(Object.fromEntries(known.map(([key, value]) => [PREFIX + key, value])));
          isOwnChange = false;
          this.touch();
        }
      };
      frames.bridges.set(frame, message => {
        if (message.type === 'update' || message.type === 'custom') {
          pass(message);
        } else if (model.isBehind && model.comm_live) {
          isRunning = false;
          late = window.setTimeout(start, FRESH_STATE_MS);
          model.comm?.send({ method: 'request_state' }, {});
        } else {
          start();
        }
      });

      this.listenTo(model, 'change', () => {
        const changed = model.changed as Fields;
        if ('_edition' in changed || `${PREFIX}_esm` in changed) {
          // After a restore, all of it may be different.
          isRunning = false;
          return late ? start() : tell({ type: 'reload' });
        }
        return isRunning && !isOwnChange && tell({ type: 'update', state: guestsOwn(changed) });
      });
      this.listenTo(
        model,
        'msg:custom',
        (content: unknown, buffers: DataView[]) => isRunning && tell({ type: 'custom', content, buffers })
      );

      frame.setAttribute('sandbox', 'allow-scripts');
      Object.assign(frame, {
        title: 'Sealed widget',
        referrerPolicy: 'no-referrer',
        srcdoc: String(model.get('_shell'))
      });
      const box = Object.assign(document.createElement('div'), { className: 'cellwall-frame' });
      box.append(frame);
      this.el.classList.add('cw-SealedWidget');
      this.el.append(box);
    }
  };
}

export async function registerSealedWidgets(app: JupyterFrontEnd, frames: Frames): Promise<void> {
  const exports = { SealedModel, SealedView: viewFor(frames) };
  const registry = await app.resolveOptionalService(IJupyterWidgetRegistry);
  registry?.registerWidget({ name: 'cellwall-lab', version: '1.0.0', exports });
}
