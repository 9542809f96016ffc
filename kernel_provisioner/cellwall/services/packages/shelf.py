"""Unpacks wheels into the store, laid out as a guest is shown them."""

import errno
import gzip
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from packaging.tags import parse_tag
from packaging.utils import parse_wheel_filename

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import PACKAGE
from cellwall.model.requirements import name_of
from cellwall.model.rules import Restrictions
from cellwall.model.units import format_size
from cellwall.sandbox.job import say
from cellwall.sandbox.workshop import Workshop
from cellwall.sealing.brought import installation_of
from cellwall.sealing.libraries import Libraries
from cellwall.sealing.system import LIBRARIES
from cellwall.services.packages.index import uv_setup
from cellwall.services.packages.orders import Target
from cellwall.services.packages.uv import Release, Uv, Wheel
from cellwall.store import packages
from cellwall.store.chart_libraries import library_path
from cellwall.store.disk import remove_tree, rename_durably
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.store.packages import Package, digest_of
from cellwall_guest.linux import sync_file_system
from cellwall_guest.protocol import paths

_MEMORY_TO_COMPILE = 4 << 30
_LONGEST_SCRIPT = 1 << 20
_AT_ONCE = 6
_COMPILE = ["-I", "-S", "-W", "ignore", "-m", "compileall", "-qq", "-j0", "-d", paths.PACKAGES]
_COMPILE += ["--invalidation-mode", "unchecked-hash"]
_PLOTLYS_SCRIPT = "plotly/package_data/plotly.min.js"
Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(work, items))


def size_of(folder: Path) -> int:
    sizes = {}
    for top, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                status = os.lstat(f"{top}/{name}")
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def _chosen(wheels: Sequence[Wheel], record: metadata.Distribution) -> Wheel:
    lines = (record.read_text("WHEEL") or "").splitlines()
    tags = {tag for line in lines if line.startswith("Tag:") for tag in parse_tag(line[4:].strip())}
    return min(wheels, key=lambda each: len(parse_wheel_filename(each.name)[3] ^ tags))


def _lay_out(prefix: Path, files: Path) -> None:
    """Modules and scripts come to the top, and the wheel's other data into a folder of their own."""
    (site := next(prefix.glob("lib/python*/site-packages"))).rename(files)
    for own in (paths.FOR_PREFIX, paths.FOR_ROOT):
        remove_tree(files / own)
        (files / own).unlink(missing_ok=True)
    (prefix / ".lock").unlink(missing_ok=True)
    for script in prefix.glob("bin/*"):
        if script.is_file() and script.stat().st_size < _LONGEST_SCRIPT:
            guests = f"{paths.PROGRAM}/bin/python".encode()
            script.write_bytes(script.read_bytes().replace(os.fsencode(sys.executable), guests, 1))
    if (prefix / "bin").is_dir():
        shutil.copytree(prefix / "bin", files / "bin", dirs_exist_ok=True)
        remove_tree(prefix / "bin")
    for folder in (site.parent, site.parent.parent):
        with suppress(OSError):
            folder.rmdir()
    if any(prefix.iterdir()):
        prefix.rename(files / paths.FOR_PREFIX)


class Shelf:
    def __init__(self, home: Home, target: Target, scratch: Path, sources: Sequence[str] = ()) -> None:
        self.home, self.target, self.scratch = home, target, scratch
        project = Path(target.project) if target.project else None
        self.setup = uv_setup(target.python if target.is_trusted else None, project, scratch)
        platform = [f"--python-platform={target.platform}"] * bool(target.platform)
        self.uv = Uv(self.setup, target.version, scratch, self.watch, [*sources, *platform])
        self.workshop = Workshop(home, self.watch)
        self.has_own_indexes = bool(sources)
        self._room = target.quota - sum(each.size for each in packages.stored_packages(home))
        self._libraries = Libraries()
        self._watched, self._told, self._due = [scratch], 0, 0.0
        # Every release of one version makes the same bytecode.
        is_own = target.release == "{}.{}".format(*sys.version_info)
        self._compiler = sys.executable if is_own else target.python if target.is_trusted else None

    @contextmanager
    def counting(self, folder: Path) -> Iterator[None]:
        """It takes from the quota too, and is removed if the block fails."""
        self._watched.append(folder)
        try:
            yield
            self._check_room()
        except BaseException:
            remove_tree(folder)
            raise

    def watch(self) -> None:
        if (began := time.monotonic()) >= self._due:
            self._check_room()
            self._due = began + 10 * (time.monotonic() - began)

    def _check_room(self) -> None:
        if (size := sum(map(size_of, self._watched))) > self._room:
            raise SandboxError(
                ErrorCode.QUOTA_EXCEEDED,
                f"Nothing was installed: the stored packages would take more than the storage_quota of "
                f"{format_size(self.target.quota)}. `cellwall gc` frees those that are no longer used.",
            )
        if size > 1.5 * self._told + (1 << 20):
            self._told = size
            say(f"  {format_size(size)} so far")

    def check_policy(self, names: Iterable[str]) -> None:
        for name in map(name_of, names):
            if rule := Restrictions(self.target.rules).why_forbidden(PACKAGE, name):
                message = f"Nothing was installed: it needs {name}, and {rule}."
                raise SandboxError(ErrorCode.NOT_ALLOWED, message)

    def new_folder(self) -> Path:
        (folder := self.scratch / os.urandom(4).hex()).mkdir()
        return folder

    def stored(self, key: str) -> Package | None:
        packages.note_use(self.home, [key])
        return packages.open_package(self.home, key)

    def key_for(self, release: Release) -> str:
        digests = sorted(each.sha256 or os.urandom(8).hex() for each in release.wheels)
        owner = None if self._compiler else self.target.project
        return key_of(release.name, digests, self.target.kind, packages.FORMAT, owner)

    def unpack(self, release: Release, place: str) -> Package:
        """From an index. `keep` must follow."""
        key, title = self.key_for(release), f"{place} {release.name} {release.version}"
        if found := self.stored(key):
            say(f"{title}, {format_size(found.size)} unpacked, already on the host")
            return found
        size = max((each.size or 0 for each in release.wheels), default=0)
        say(f"{title}: fetching" + (f" {format_size(size)}" if size else ""))
        package = self._unpack(release, release.wheels, key)
        script = self.scratch / key / packages.FILES / _PLOTLYS_SCRIPT
        # Pages run it unasked, so it comes only from the user's own index.
        if package.name == "plotly" and not self.has_own_indexes and script.is_file():
            (packed := self.new_folder() / "packed").write_bytes(gzip.compress(script.read_bytes(), 6))
            packed.rename(library_path(self.home, "plotly", {"plotly": package.version}) or packed)
        return package

    def unpack_file(self, wheel: Path, key: str, direct_url: dict[str, Any] | None = None) -> Package:
        package = self._unpack(wheel, [Wheel(wheel.name, digest_of(wheel), None)], key)
        for record in (self.scratch / key / packages.FILES).glob("*.dist-info/direct_url.json"):
            record.unlink()
            if direct_url:
                record.write_text(json.dumps(direct_url))
        return package

    def put_file(
        self, wheel: Path, key: str, origin: str, direct_url: dict[str, Any] | None = None
    ) -> Package:
        package = self.stored(key) or replace(self.unpack_file(wheel, key, direct_url), origin=origin)
        self.check_policy([package.name])
        return self.keep([package])[0]

    def _unpack(self, source: Release | Path, wheels: Sequence[Wheel], key: str) -> Package:
        (files := self.scratch / key / packages.FILES).parent.mkdir(exist_ok=True)
        self.uv.unpack(source, prefix := self.new_folder())
        _lay_out(prefix, files)
        if not self.target.platform:
            self._add_libraries(files)
        record = metadata.Distribution.at(next(files.glob("*.dist-info")))
        wheel, needs = _chosen(wheels, record), sorted({*map(name_of, record.requires or ())})
        name, version, *_ = parse_wheel_filename(wheel.name)
        return Package(key, name, str(version), wheel.name, wheel.sha256, 0, self.target.kind, needs)

    def _add_libraries(self, files: Path) -> None:
        """A wheel that was built here links the system's, and an image has only the usual ones."""
        for library in self._libraries.needed_by(map(str, files.rglob("*.so*")), but=LIBRARIES):
            place = Path(f"{files}/{paths.FOR_ROOT}{os.path.realpath(os.path.dirname(library))}")
            place.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, place / os.path.basename(library))

    def keep(self, unpacked: list[Package]) -> list[Package]:
        """Gives them as they are stored."""
        new = {each.key: each for each in unpacked if (self.scratch / each.key).exists()}
        if new:
            self._compile([self.scratch / key / packages.FILES for key in new])
            self._check_room()
            sync_file_system(self.scratch)
        for key, package in new.items():
            new[key] = replace(package, size=size_of(self.scratch / key))
            self._room -= new[key].size
            packages.write_package(self.scratch / key, new[key])
            try:
                rename_durably(self.scratch / key, self.home.packages / key)
            except OSError as error:
                if error.errno != errno.ENOTEMPTY:  # Another sandbox has fetched it meanwhile.
                    raise
                remove_tree(self.scratch / key)
        return [new.get(each.key, each) for each in unpacked]

    def _compile(self, folders: list[Path]) -> None:
        """The guest cannot write bytecode beside the source. Compiling runs none of it."""
        if self._compiler is not None:
            subprocess.run(
                [self._compiler, *_COMPILE, *map(str, folders)],
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_TO_COMPILE,) * 2),
            )
        elif not self.target.platform:
            self._compile_apart(folders)

    def _compile_apart(self, folders: list[Path]) -> None:
        """By a hostile Python, so what it makes is stored only for its own project; see `key_for`."""
        base, cache = installation_of(self.target.python), self.new_folder()
        command = [base.executable, "-X", f"pycache_prefix={cache}", *_COMPILE, *map(str, folders)]
        self.workshop.run(command, shown=[*base.folders, *map(str, folders)], writable=[str(cache)])
        for top, _, names in os.walk(cache):
            folder = Path("/", os.path.relpath(top, cache))
            if any(map(folder.is_relative_to, folders)) and folder.is_dir():
                for made in (Path(top, name) for name in names if name.endswith(".pyc")):
                    with suppress(OSError):
                        if made.is_file() and not made.is_symlink():
                            (folder / "__pycache__").mkdir(exist_ok=True)
                            made.rename(folder / "__pycache__" / made.name)
