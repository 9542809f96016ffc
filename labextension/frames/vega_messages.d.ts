/** What the room and the worker that runs Vega tell each other. */

interface VegaBinding {
  signal: string;
  input?: string;
  name?: string;
  options?: unknown[];
  labels?: unknown[];
  min?: number;
  max?: number;
  step?: number;
  placeholder?: string;
}

type ToVega =
  | { type: 'draw'; spec: Fields; canvas: OffscreenCanvas; dark: boolean; ratio: number; width: number }
  | { type: 'event'; name: string; isOnChart: boolean; fields: Fields; width: number }
  | { type: 'signal'; name: string; value: unknown };

type FromVega =
  | { type: 'drawn'; bindings: VegaBinding[]; label: string }
  | { type: 'style'; name: string; value: string }
  | { type: 'tooltip'; rows: [string, string][] }
  | { type: 'signal'; name: string; value: unknown }
  | { type: 'note'; text: string }
  | { type: 'zooms' };
