import { ISettingRegistry } from '@jupyterlab/settingregistry';
import { Signal } from '@lumino/signaling';

type Switch = 'askForName' | 'confirmRestore' | 'markStaleCells' | 'offerResume' | 'showPreviews';

/** The switches of schema/plugin.json. Each is on unless the user has turned it off. */
export class Preferences {
  readonly changed = new Signal<this, void>(this);
  private _settings: ISettingRegistry.ISettings | null = null;

  follow(settings: ISettingRegistry.ISettings): void {
    this._settings = settings;
    settings.changed.connect(() => this.changed.emit());
    this.changed.emit();
  }

  isOn(name: Switch): boolean {
    return this._settings?.composite[name] !== false;
  }
}
