import { JupyterFrontEnd } from '@jupyterlab/application';

import { Api } from './api';
import { Monitor } from './monitor';
import { Frames } from './outputs/frames';
import { Preferences } from './preferences';

/** What the plugin makes once, and its views and actions share. */
export interface Parts {
  app: JupyterFrontEnd;
  api: Api;
  monitor: Monitor;
  frames: Frames;
  preferences: Preferences;
}
