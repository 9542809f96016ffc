"""Clean-up: removes what has expired, and what nothing pins."""

import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from cellwall.backends.gvisor.runtime import chosen_runtime, runtimes_locked
from cellwall.backends.microvm.runtime import chosen_runtime as chosen_microvm
from cellwall.errors import ErrorCode
from cellwall.store import images
from cellwall.store.artifacts import Artifacts, parse_line
from cellwall.store.checkpoints import Checkpoints, Kind
from cellwall.store.disk import locked, partial_folder, read_record, remove_abandoned_partials, try_lock
from cellwall.store.home import Home
from cellwall.store.node_cache import node_cache
from cellwall.store.node_cache import sweep as sweep_node
from cellwall.store.running import live_runs, reap_abandoned
from cellwall.store.templates import open_template
from cellwall.workspace.ledger import stored_digests

_DAY = 86400
# A stored file is in no log until the end of the cell's collection.
_GRACE = 600


def is_due(home: Home) -> bool:
    try:
        return time.time() - (home.locks / "cleaned").stat().st_mtime > _DAY
    except FileNotFoundError:
        return True


def clean(home: Home, retention: float | None, *, wait: bool = True) -> Counter[str]:
    """Gives how many of each kind of thing went. Without `wait`, it gives up if the store is in use."""
    reap_abandoned(home)
    remove_abandoned_partials(home)
    if (cache := node_cache(home)).path.exists():
        sweep_node(cache, time.time())
    with partial_folder(home) as bin_:
        lock = try_lock(home.locks / "store", wait=wait)
        if lock is None:
            return Counter()
        try:
            sweep = _Sweep(home, bin_, 0 if retention is None else time.time() - retention)
            sweep.run()
            (home.locks / "cleaned").touch()
        finally:
            os.close(lock)
    for entry in os.scandir(home.objects):
        with suppress(FileNotFoundError):
            if entry.stat().st_nlink == 1:
                os.unlink(entry.path)
    return sweep.removed


class _Sweep:
    """Decides under the store's lock, and only moves things: the slow removal happens after it."""

    def __init__(self, home: Home, bin_: Path, cutoff: float) -> None:
        self._home = home
        self._bin = bin_
        self._cutoff = cutoff
        self._runs = live_runs(home)
        self._pins = {pin for record in self._runs.values() for pin in record.pins}
        self.removed: Counter[str] = Counter()

    def run(self) -> None:
        # What a later release's checkpoint pins cannot be known, so then everything stays.
        if self._checkpoints():
            self._artifacts()
            with runtimes_locked(self._home):
                self._images()

    def _remove(self, kind: str, path: Path) -> None:
        self.removed[kind] += 1
        path.rename(self._bin / f"{kind}-{path.name}")

    def _checkpoints(self) -> bool:
        store = Checkpoints(self._home)
        manifests, unreadable = store.scan()
        visible = {each.id for each in store.visible()}
        for manifest in manifests:
            if manifest.kind == Kind.SLEEP:
                expired = False
                if not (self._home.running / manifest.run).exists():
                    store.keep_as_last_session(manifest)
            else:
                aged = manifest.kind == Kind.AUTOMATIC and manifest.created < self._cutoff
                expired = aged or manifest.id not in visible
            if not expired:
                self._pins.update([manifest.origin.image, manifest.origin.runtime, *manifest.artifacts])
            elif (folder := store.folder(manifest).path).exists():
                self._remove("checkpoints", folder)
        return all(error.code != ErrorCode.CHECKPOINT_INCOMPATIBLE for error in unreadable.values())

    def _artifacts(self) -> None:
        store = Artifacts(self._home)
        self._pins |= stored_digests(self._home, {run.id for run in self._runs.values()}, self._cutoff)
        expired = set()
        with locked(self._home.locks / "artifacts"):
            for log in store.logs():
                lines = [line for line in log.read_bytes().splitlines() if line]
                kept = []
                for line in lines:
                    artifact = parse_line(line)
                    if artifact is not None and artifact.created < self._cutoff:
                        expired.add(artifact.sha256)
                        self.removed["artifacts"] += 1
                        continue
                    kept.append(line)
                    if artifact is not None:
                        self._pins.add(artifact.sha256)
                if len(kept) < len(lines):
                    (rewritten := self._bin / log.name).touch(0o600)
                    rewritten.write_bytes(b"\n".join(kept))
                    rewritten.replace(log)
        for path in store.objects.iterdir():
            unlisted = path.name in expired or path.stat().st_mtime < time.time() - _GRACE
            if unlisted and path.name not in self._pins:
                path.rename(self._bin / path.name)

    def _images(self) -> None:
        current = set()
        for path in self._home.environments.glob("*.json"):
            with suppress(OSError, ValueError):
                record = read_record(path, images.FORMAT)
                if path.stat().st_mtime >= self._cutoff and os.path.exists(record["python"]):
                    current.add(record["image"])
                else:
                    path.with_suffix(".files").unlink(missing_ok=True)
                    path.unlink()
        current |= {each.digest for each in (chosen_runtime(self._home), chosen_microvm(self._home)) if each}
        self._pins |= current
        for folder in self._home.templates.iterdir():
            template = open_template(folder)
            needs = {template.origin.image, template.origin.runtime} if template else {""}
            in_use = any(folder.name in run.pins for run in self._runs.values())
            if not in_use and (not needs <= current or folder.stat().st_mtime < self._cutoff):
                self._remove("templates", folder)
        for kind, parent in (("images", self._home.images), ("runtimes", self._home.runtimes)):
            for folder in parent.iterdir():
                if folder.is_dir() and folder.name not in self._pins:
                    self._remove(kind, folder)
