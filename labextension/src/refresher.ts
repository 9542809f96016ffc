/** Runs a load again for each burst of requests, never twice at once, so no old answer replaces a newer. */
export class Refresher {
  private _last: Promise<void> = Promise.resolve();
  private _queued = false;

  /** `load` must not reject. */
  constructor(private _load: () => Promise<void>) {}

  /** Resolves once a load that began after this call has ended. */
  run(): Promise<void> {
    if (!this._queued) {
      this._queued = true;
      this._last = this._last.then(() => {
        this._queued = false;
        return this._load();
      });
    }
    return this._last;
  }
}
