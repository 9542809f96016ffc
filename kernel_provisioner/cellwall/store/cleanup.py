"""Clean-up: removes what has expired, and what nothing pins.

A record that cannot be read may pin anything of its kind. While there is one, nothing of that kind goes.
All of this must work on a full disk, so nothing is made or written before room has been freed.

- Runtimes, images and templates go when they are neither current nor pinned by a sandbox or a checkpoint. An
  environment that is unused for `retention` is no longer current.
- Artifacts, applications, records, unnamed checkpoints, packages, prefixes and what `%store` keeps go after
  `retention`, unless something pins them.
- Pending changes, named checkpoints and the gate's key stay. So do charts' libraries, which saved notebooks
  name.
"""

import os
import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from cellwall.model.errors import SandboxError
from cellwall.store import images, root_cleanup, shared, templates
from cellwall.store.changes.applications import expire
from cellwall.store.changes.log import ChangeLog, is_own, own_folders, root_of
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.checkpoints.manifests import MANIFEST, CheckpointManifest, Kind
from cellwall.store.checkpoints.pools import BASE_PREFIX, Pool, base_name
from cellwall.store.disk import (
    NewerFormatError,
    Record,
    read_record,
    remove_abandoned_partials,
    remove_tree,
    runtimes_locked,
    set_aside,
    try_lock,
)
from cellwall.store.home import Home
from cellwall.store.ledger import stored_digests
from cellwall.store.node_cache import node_cache
from cellwall.store.node_cache import sweep as sweep_node
from cellwall.store.notebooks.artifacts import Artifacts, parse_line
from cellwall.store.notebooks.cell_records import CellRecords
from cellwall.store.notebooks.projects import MadeEnvironments, PinnedPackages
from cellwall.store.notebooks.register import NotebookRegister
from cellwall.store.notebooks.stored_values import unused_since
from cellwall.store.running import reap_abandoned, scan_runs
from cellwall.store.supplements import supplement_of, supplement_record

_DAY = 86400
# A stored file is in no log until the end of the cell's collection.
_GRACE = 600
_RUNTIME_FORMAT = 1
_DIGEST = re.compile(rb"[0-9a-f]{64}")


def is_due(home: Home) -> bool:
    try:
        return time.time() - (home.common.locks / "cleaned").stat().st_mtime > _DAY
    except FileNotFoundError:
        return True


def clean(
    home: Home,
    retention: float | None,
    *,
    wait: bool = True,
    on_unreadable: Callable[[Path], None] = lambda path: None,
) -> Counter[str]:
    """Gives how many of each kind of thing went. Without `wait`, it gives up if the store is in use."""
    homes = [home := home.common, *home.tenants]
    if shared.is_store(home):  # Its use leaves no trace there, so only what was replaced goes.
        retention = None
    for each in homes:
        reap_abandoned(each)
        remove_abandoned_partials(each)
        if (cache := node_cache(each)).path.exists():
            sweep_node(cache, time.time())
    if (lock := try_lock(home.locks / "store", wait=wait)) is None:
        return Counter()
    try:
        own, *others = sweeps = [
            _Sweep(each, 0 if retention is None else time.time() - retention) for each in homes
        ]
        for sweep in others:
            sweep.run(None)
        own.run(others)
    finally:
        os.close(lock)
    for each, sweep in zip(homes, sweeps, strict=True):
        for folder in sweep.set_aside:
            remove_tree(folder)
        _sweep_pools(each, wait)
    for entry in os.scandir(home.objects):
        with suppress(FileNotFoundError):
            if entry.stat().st_nlink == 1:
                os.unlink(entry.path)
    with suppress(OSError):  # If the disk is still full, the next clean-up does this.
        for sweep in sweeps:
            sweep.shorten_logs()
        (home.locks / "cleaned").touch()
    for path in (path for sweep in sweeps for path in sweep.unreadable):
        on_unreadable(path)
    return sum((sweep.removed for sweep in sweeps), Counter())


def _sweep_pools(home: Home, wait: bool) -> None:
    for path in home.pages.iterdir():
        if not path.name.startswith(BASE_PREFIX):
            with suppress(OSError), (pool := Pool(home, path.name)).locked(wait=wait) as is_held:
                if is_held:
                    pool.sweep()


class _Sweep:
    """Decides under the store's lock, and only moves folders: their slow removal happens after it."""

    def __init__(self, home: Home, cutoff: float) -> None:
        self.removed: Counter[str] = Counter()
        self.set_aside: list[Path] = []
        self._home = home
        self._cutoff = cutoff
        self._runs, self.unreadable = scan_runs(home)
        self._pins = {pin for record in self._runs.values() for pin in record.pins} | shared.pinned(home)
        self._owners = {record.owner for record in self._runs.values() if record.owner}
        self._long_logs: list[Path] = []

    def run(self, tenants: "list[_Sweep] | None") -> None:
        """Images are common, so they go in the sweep that is given all the tenants' finished ones."""
        for folder in self._home.records.iterdir():
            if folder.stat().st_mtime < self._cutoff:
                self._remove("records", folder)
        self._checkpoints()
        self._changes()
        expire(self._home, self._cutoff)
        for folder in list(unused_since(self._home, self._cutoff)):
            self._remove("variable stores", folder)
        if not self.unreadable:
            self._artifacts()
            if not self.unreadable:
                NotebookRegister(self._home).forget_all_but(self._owners | Artifacts(self._home).owners())
            if tenants is not None and not any(each.unreadable for each in tenants):
                self._pins.update(*(each._pins for each in tenants))
                with runtimes_locked(self._home):
                    self._images()
                self._prefixes([self._home, *(each._home for each in tenants)])
            self._bases()
            self._packages()

    def _remove(self, kind: str, folder: Path) -> None:
        self.removed[kind] += 1
        self.set_aside.append(aside := set_aside(self._home, folder))
        if kind in ("runtimes", "images", "templates"):
            shared.give_back(aside)

    def _has_expired(self, manifest: CheckpointManifest, folder: Path) -> bool:
        if manifest.kind == Kind.RECORD:
            return all(each.id != manifest.id for each in CellRecords(self._home, manifest.name).entries())
        # A kernel may have slept for weeks before its state became last-session.
        with suppress(FileNotFoundError):
            kept_since = max(manifest.created, (folder / MANIFEST).stat().st_mtime)
            return manifest.kind == Kind.AUTOMATIC and kept_since < self._cutoff
        return False

    def _checkpoints(self) -> None:
        store = Checkpoints(self._home)
        store.visible()
        manifests, unreadable = store.scan()
        self.unreadable += unreadable
        replaced = store.left_over(manifests)
        for manifest in manifests:
            is_spent = manifest in replaced or self._has_expired(manifest, store.folder(manifest).path)
            # It may have been given a name since it was read.
            if is_spent and (aside := store.set_aside_unless_changed(manifest)) is not None:
                self.removed["checkpoints"] += 1
                self.set_aside.append(aside)
            else:
                self._pins.update([manifest.origin.image, manifest.origin.runtime, *manifest.artifacts])
                self._pins.add(manifest.base or "")
                self._owners.add(manifest.owner)

    def _changes(self) -> None:
        """A project's pending changes never expire. A sandbox's own go with what else it left."""
        live = {each for run in self._runs.values() if run.id for each in own_folders(self._home, run.id)}
        for folder in set(self._home.changes.iterdir()) - live:
            with (
                suppress(OSError, ValueError, SandboxError),
                closing(ChangeLog(folder, root_of(folder))) as log,
                log.changing(),
            ):
                log.sweep()
                is_old = log.last_change() < self._cutoff
                if is_old and is_own(folder) and not self.unreadable:
                    self._remove("sandboxes' own changes", folder)
                elif log.last_change() < time.time() - _DAY and not log.changes and not self._runs:
                    remove_tree(folder)

    def _bases(self) -> None:
        """A template's pages stay for as long as the template does, or a snapshot that lies over them."""
        present = {
            base_name(each) for each in map(templates.open_template, self._home.templates.iterdir()) if each
        }
        for folder in () if self.unreadable else self._home.pages.glob(f"{BASE_PREFIX}*"):
            if folder.name not in self._pins | present:
                self.set_aside.append(set_aside(self._home, folder))

    def _packages(self) -> None:
        with suppress(OSError, ValueError):  # A record that cannot be read may need any.
            needed = self._pins | PinnedPackages.keys_of_all_projects(self._home)
            for made in MadeEnvironments.of_all_projects(self._home):
                needed |= {
                    *(made.built or ()),
                    *(each.parent.name for each in supplement_of(self._home, made.python)),
                }
            for folder in () if self.unreadable else list(self._home.packages.iterdir()):
                if folder.name not in needed and folder.stat().st_mtime < self._cutoff:
                    self._remove("packages", folder)

    def _prefixes(self, homes: list[Home]) -> None:
        """An image holds a copy of all that it needs, so only a project's record keeps one."""
        with suppress(OSError, ValueError):
            used = {
                Path(each.python).parents[1].name
                for home in homes
                for each in MadeEnvironments.of_all_projects(home)
            }
            for folder in list(self._home.prefixes.glob("*/")):
                if folder.name not in used and folder.stat().st_mtime < min(self._cutoff, time.time() - _DAY):
                    folder.with_suffix(".whole").unlink(missing_ok=True)
                    supplement_record(self._home, f"{folder}/bin/python").unlink(missing_ok=True)
                    self._remove("environments", folder)
        caches = [*(each.conda for each in homes), *(() if self._runs else self._home.offered.iterdir())]
        for folder in caches:
            if folder.stat().st_mtime < self._cutoff and any(folder.iterdir()):
                self.set_aside.append(set_aside(self._home, folder))

    def _artifacts(self) -> None:
        store = Artifacts(self._home)
        pins, unreadable = stored_digests(self._home, {run.id for run in self._runs.values()}, self._cutoff)
        expired: set[str] = set()
        for log in store.logs():
            try:
                self._read_log(log, pins, expired)
            except (OSError, NewerFormatError):
                unreadable.append(log)
        self.unreadable += unreadable
        for path in () if unreadable else store.objects.iterdir():
            if path.name not in pins and path.name not in self._pins:
                # A cell may just have stored these bytes again.
                written = path.stat().st_mtime
                if written < time.time() - _GRACE or (path.name in expired and written < self._cutoff):
                    path.unlink()

    def _read_log(self, log: Path, pins: set[str], expired: set[str]) -> None:
        aged = []
        for line in log.read_bytes().splitlines():
            if (artifact := parse_line(line)) is None:
                pins.update(each.decode() for each in _DIGEST.findall(line))
            elif artifact.created < self._cutoff:
                aged.append(artifact.sha256)
            else:
                pins.add(artifact.sha256)
        if aged:
            expired.update(aged)
            self.removed["artifacts"] += len(aged)
            self._long_logs.append(log)

    def shorten_logs(self) -> None:
        """Take the expired lines out. This needs room, so it comes last."""
        for log in self._long_logs:
            Artifacts(self._home).shorten(log, lambda each: each.created < self._cutoff)

    def _roots(self, current: set[str], unreadable: list[Path]) -> list[tuple[str, Path]]:
        """Gives what can go. A kit is `current` only while its root has a name and its sealed image is."""
        home = self._home
        try:
            named = root_cleanup.named_roots(home, self._cutoff)
        except (OSError, ValueError):
            unreadable.append(home.roots)
            return []
        kits = {
            each.name: oci for each in home.images.iterdir() if (oci := root_cleanup.oci_of(home, each.name))
        }
        for name, oci in kits.items():
            if name in self._pins:
                self._pins.update(root_cleanup.parts_of(oci), [oci.disk])
            if not current.union(named).issuperset(root_cleanup.parts_of(oci)):
                current.discard(name)
        if not unreadable:
            wanted = (oci.disk for name, oci in kits.items() if name in current)
            for disk in list(root_cleanup.spare_disks(home, self._pins, wanted)):
                disk.unlink()
        return [("roots", each) for each in home.roots.glob("*/") if each.name not in named | self._pins]

    def _images(self) -> None:
        unreadable: list[Path] = []

        def read(path: Path, newest: int) -> Record | None:
            """None also for a damaged record: these are caches, and are made again."""
            try:
                return read_record(path, newest)
            except (FileNotFoundError, NotADirectoryError):
                pass
            except (OSError, NewerFormatError):
                unreadable.append(path)
            except ValueError:
                pass
            return None

        # Each backend names its chosen runtime in a record of its own.
        choices = (read(path, _RUNTIME_FORMAT) for path in self._home.runtimes.glob("*.json"))
        current = {record["digest"] for record in choices if record and "digest" in record}
        for path in self._home.environments.glob("*.json"):
            if (record := read(path, images.FORMAT)) is None:
                continue
            if path.stat().st_mtime >= self._cutoff and os.path.exists(record["python"]):
                current.add(record["image"])
            else:
                path.with_suffix(".files").unlink(missing_ok=True)
                path.unlink()
        unneeded = self._roots(current, unreadable)
        for folder in self._home.templates.iterdir():
            record = read(folder / templates.RECORD, templates.FORMAT)
            origin = record.get("origin", {}) if record else {}
            is_current = {origin.get("image"), origin.get("runtime")} <= current
            if folder.name not in self._pins and not (is_current and folder.stat().st_mtime >= self._cutoff):
                unneeded.append(("templates", folder))
        for kind, newest in (("images", images.FORMAT), ("runtimes", _RUNTIME_FORMAT)):
            for folder in getattr(self._home, kind).iterdir():
                if folder.is_dir() and folder.name not in self._pins | current:
                    read(folder / f"{kind.removesuffix('s')}.json", newest)
                    unneeded.append((kind, folder))
        self.unreadable += unreadable
        for kind, folder in () if unreadable else unneeded:
            self._remove(kind, folder)
