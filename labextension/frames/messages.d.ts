/**
 * What the page, a frame's shell and its room tell each other. outputs/frame.py has the design.
 * Notebooks keep their frames, so the page must go on understanding every released version of these.
 */

type Fields = Record<string, unknown>;

/** What the host was asked to show. All of it but `kind`, `asks` and `library` is the sandbox's. */
interface FrameOrder {
  kind: 'page' | 'javascript' | 'plotly' | 'vega' | 'anywidget' | 'matplotlib';
  asks: boolean;
  content?: unknown;
  library?: string;
  still?: string;
  least?: number;
}

interface FrameTheme {
  dark: boolean;
  variables: Record<string, string>;
}

type ToWidget =
  | { type: 'start'; state: Fields }
  | { type: 'update'; state: Fields }
  | { type: 'custom'; content: unknown; buffers: DataView[] };
type FromWidget = Exclude<ToWidget, { type: 'start' }>;

type ToPage =
  | { type: 'height'; pixels: number }
  | { type: 'allowed'; always: boolean }
  | { type: 'library'; id: string }
  | { type: 'ready' }
  /** `still` is for the saved notebook, and `save` for the person. */
  | { type: 'picture'; use: 'still' | 'save'; url: string }
  | FromWidget;

type ToShell =
  | { type: 'theme'; theme: FrameTheme }
  | { type: 'leave'; runs: boolean; canRemember: boolean }
  | { type: 'library'; source: string | null }
  | { type: 'reload' }
  | ToWidget;

type ToRoom =
  { type: 'theme'; theme: FrameTheme } | { type: 'draw'; content: unknown; library: string } | ToWidget;
