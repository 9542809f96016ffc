"""Resolves requirements against what a sandbox has, and puts the wheels that it lacks into the store.

A supervisor runs this as a program in a process group of its own, with a `Job` on stdin. Lines of JSON come
on stdout: progress, then the keys or an error. It ends, with uv, when stdin does.
"""

import errno
import json
import os
import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.tags import parse_tag
from packaging.utils import parse_wheel_filename

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import PACKAGE, Forbidden
from cellwall.model.requirements import name_of
from cellwall.model.units import format_size
from cellwall.services.packages.job import Job
from cellwall.services.packages.uv import Release, Uv, Wheel
from cellwall.store import packages
from cellwall.store.disk import partial_folder, rename_durably
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall_guest.linux import sync_file_system
from cellwall_guest.protocol import paths

_MEMORY_TO_COMPILE = 4 << 30
_LONGEST_SCRIPT = 1 << 20


def _tell(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def _size_of(folder: Path) -> int:
    sizes = {}
    for top, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                status = os.lstat(f"{top}/{name}")
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def _records_of_what_is_there(home: Home, job: Job, folder: Path) -> None:
    """A stand-in for the guest's environment, which is all that a resolver reads of one."""
    added = [home.packages / key / packages.FILES for key in job.added]
    seen = set()
    for record in (each for site in (*added, *map(Path, job.sites)) for each in site.glob("*.dist-info")):
        if (name := name_of(record.name.partition("-")[0])) not in seen and (record / "METADATA").is_file():
            seen.add(name)
            (folder / record.name).mkdir()
            (folder / record.name / "METADATA").symlink_to(record / "METADATA")
    for name, version in job.sealed.items():
        if name_of(name) not in seen and version:
            (record := folder / f"{name_of(name).replace('-', '_')}-{version}.dist-info").mkdir()
            (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")


def _chosen(release: Release, record: metadata.Distribution) -> Wheel:
    lines = (record.read_text("WHEEL") or "").splitlines()
    tags = {tag for line in lines if line.startswith("Tag:") for tag in parse_tag(line[4:].strip())}
    return min(release.wheels, key=lambda each: len(parse_wheel_filename(each.name)[3] ^ tags))


@dataclass
class _Fetch:
    home: Home
    job: Job
    scratch: Path
    room: int

    def watch(self) -> None:
        if (size := _size_of(self.scratch)) > self.room:
            raise SandboxError(
                ErrorCode.QUOTA_EXCEEDED,
                f"Nothing was installed: the stored packages would take more than the storage_quota of "
                f"{format_size(self.job.quota)}. `cellwall gc` frees those that are no longer used.",
            )
        if size > 1 << 20:
            _tell(say=f"  {format_size(size)} so far")

    def run(self) -> list[str]:
        job = self.job
        uv = Uv(job.python, Path(job.project) if job.project else None, self.scratch, self.watch)
        (present := self.scratch / "present").mkdir()
        _records_of_what_is_there(self.home, job, present)
        pins = uv.plan(job.requirements, job.bounds, present, job.upgrade)
        for pin in pins:
            if rule := Forbidden(job.forbid).rule_against(PACKAGE, pin):
                message = f"Nothing was installed: it needs {name_of(pin)}, and the policy forbids {rule!r}."
                raise SandboxError(ErrorCode.NOT_ALLOWED, message)
        releases = uv.look_up(pins) if pins else []
        return [self._stored(uv, each, f"[{n}/{len(releases)}]") for n, each in enumerate(releases, 1)]

    def _stored(self, uv: Uv, release: Release, place: str) -> str:
        digests = sorted(each.sha256 or os.urandom(8).hex() for each in release.wheels)
        key, title = (
            key_of(release.name, digests, self.job.release),
            f"{place} {release.name} {release.version}",
        )
        packages.note_use(self.home, [key])
        if found := packages.open_package(self.home, key):
            _tell(say=f"{title}, {format_size(found.size)} unpacked, already on the host")
            return key
        size = max((each.size or 0 for each in release.wheels), default=0)
        _tell(say=f"{title}: fetching" + (f" {format_size(size)}" if size else ""))
        files = self.scratch / key / packages.FILES
        uv.unpack(release, files)
        (files / ".lock").unlink(missing_ok=True)
        self._fit_for_guest(files)
        record = metadata.Distribution.at(next(files.glob("*.dist-info")))
        wheel, needs = _chosen(release, record), sorted({*map(name_of, record.requires or ())})
        package = packages.Package(
            key,
            release.name,
            release.version,
            wheel.name,
            wheel.sha256,
            _size_of(files),
            self.job.release,
            needs,
        )
        if package.size > self.room:
            self.watch()
        sync_file_system(files)
        packages.write_package(files.parent, package)
        try:
            rename_durably(files.parent, self.home.packages / key)
        except OSError as error:
            if error.errno != errno.ENOTEMPTY:  # Another sandbox has fetched it meanwhile.
                raise
        return key

    def _fit_for_guest(self, files: Path) -> None:
        for script in files.glob("bin/*"):
            if script.is_file() and script.stat().st_size < _LONGEST_SCRIPT:
                guests = f"{paths.PROGRAM}/bin/python".encode()
                script.write_bytes(script.read_bytes().replace(os.fsencode(self.job.python), guests, 1))
        # The guest cannot write bytecode beside the source. Compiling runs none of it.
        options = ("-qq", "--invalidation-mode", "unchecked-hash", "-d", paths.PACKAGES, str(files))
        subprocess.run(
            [self.job.python, "-I", "-S", "-W", "ignore", "-m", "compileall", *options],
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_TO_COMPILE,) * 2),
        )


def _end_with_stdin() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGTERM)


def main() -> None:
    home, job = Home(Path(sys.argv[1])), Job(**json.loads(sys.stdin.readline()))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    threading.Thread(target=_end_with_stdin, daemon=True).start()
    try:
        with partial_folder(home) as scratch:
            room = job.quota - sum(each.size for each in packages.stored_packages(home))
            _tell(keys=_Fetch(home, job, scratch, room).run())
    except SandboxError as error:
        _tell(error=error.to_json())
    except OSError as error:
        _tell(
            error=SandboxError(
                ErrorCode.PACKAGE_UNAVAILABLE, f"Nothing was installed: {error.strerror}."
            ).to_json()
        )


if __name__ == "__main__":
    main()
