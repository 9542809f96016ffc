import { ILayoutRestorer, JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette, IToolbarWidgetRegistry } from '@jupyterlab/apputils';
import { IEditorLanguageRegistry } from '@jupyterlab/codemirror';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { IRenderMimeRegistry } from '@jupyterlab/rendermime';
import { ISettingRegistry } from '@jupyterlab/settingregistry';

import { showAgent } from './agent/tray';
import { Api } from './api';
import { cardFactory } from './card/renderer';
import { addCommands } from './commands';
import { Monitor } from './monitor';
import { announceCells } from './notebook/announce';
import { Badge } from './notebook/badge';
import { offerUndoAfterLoss } from './notebook/lost';
import { NotebookSandbox } from './notebook/model';
import { offerResume } from './notebook/resume';
import { markReusedCells, ReuseButton } from './notebook/reuse';
import { markStaleCells } from './notebook/stale';
import { Transcripts } from './notebook/transcripts';
import { offerRewinds, UndoButton } from './notebook/undo';
import { showUnseenOutput } from './notebook/unseen';
import { wakeOnTyping } from './notebook/waking';
import { colourCode } from './outputs/colours';
import { Frames } from './outputs/frames';
import { greetSupervisor } from './outputs/greeting';
import { offerFactory } from './outputs/offer';
import { SandboxPanel } from './panel/panel';
import { Parts } from './parts';
import { Preferences } from './preferences';
import { showRequests } from './requests/cells';
import { requestTraceFactory } from './requests/trace';

const PLUGIN_ID = 'cellwall-lab:plugin';

async function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  rendermime: IRenderMimeRegistry,
  toolbars: IToolbarWidgetRegistry,
  settings: ISettingRegistry,
  languages: IEditorLanguageRegistry,
  palette: ICommandPalette | null,
  restorer: ILayoutRestorer | null
): Promise<void> {
  const models = new Map<NotebookPanel, NotebookSandbox>();
  const api = new Api(app.serviceManager.serverSettings);
  const isWanted = (): boolean => side.isVisible || [...models.values()].some(model => model.isSandboxed);
  const monitor = new Monitor(api, app.serviceManager, isWanted);
  const frames = new Frames(api, notebooks);
  const parts: Parts = { app, api, monitor, frames, preferences: new Preferences() };
  const side = new SandboxPanel(parts);
  const showPanel = () => app.shell.activateById(side.id);

  function modelOf(panel: NotebookPanel): NotebookSandbox {
    let model = models.get(panel);
    if (!model) {
      model = new NotebookSandbox(panel, parts);
      models.set(panel, model);
      panel.disposed.connect(() => models.delete(panel));
      offerResume(model, parts);
      markStaleCells(model, parts);
      markReusedCells(model);
      offerRewinds(model, parts);
      offerUndoAfterLoss(model, parts);
      wakeOnTyping(model);
      showRequests(model, parts);
      const transcripts = new Transcripts(model, api);
      showAgent(model, parts, transcripts);
      showUnseenOutput(model, transcripts);
      announceCells(model, parts);
      greetSupervisor(model, frames);
      colourCode(model, languages);
    }
    return model;
  }

  const current = () => {
    const panel = notebooks.currentWidget;
    return panel && !panel.isDisposed ? modelOf(panel) : null;
  };
  notebooks.widgetAdded.connect((_, panel) => modelOf(panel));
  notebooks.currentChanged.connect(() => (side.model = current()));
  side.model = current();

  toolbars.addFactory<NotebookPanel>(
    'Notebook',
    'cellwallBadge',
    panel => new Badge(modelOf(panel), showPanel)
  );
  toolbars.addFactory<NotebookPanel>(
    'Notebook',
    'cellwallUndo',
    panel => new UndoButton(modelOf(panel), parts)
  );
  toolbars.addFactory<NotebookPanel>(
    'Notebook',
    'cellwallReuse',
    panel => new ReuseButton(modelOf(panel), parts)
  );
  rendermime.addFactory(cardFactory(parts));
  rendermime.addFactory(requestTraceFactory);
  rendermime.addFactory(offerFactory(notebooks));
  app.shell.add(side, 'right', { rank: 200, type: 'Sandbox' });
  restorer?.add(side, side.id);
  addCommands(parts, current, showPanel, palette);
  settings.load(PLUGIN_ID).then(
    loaded => parts.preferences.follow(loaded),
    error => console.error("Cellwall's settings could not be loaded, so the defaults apply.", error)
  );
  // Without ipywidgets' own extension this cannot load, and there are no widgets to seal.
  const widgets = await import('./outputs/widgets').catch(() => undefined);
  await widgets?.registerSealedWidgets(app, frames);
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: PLUGIN_ID,
  description: "Shows and steers the sandbox behind Cellwall's kernels.",
  autoStart: true,
  requires: [
    INotebookTracker,
    IRenderMimeRegistry,
    IToolbarWidgetRegistry,
    ISettingRegistry,
    IEditorLanguageRegistry
  ],
  optional: [ICommandPalette, ILayoutRestorer],
  activate
};

export default plugin;
