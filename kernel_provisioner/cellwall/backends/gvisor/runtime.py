"""Cellwall's private copies of runsc, and which of them new sandboxes use.

A checkpoint can be restored only by the runsc that wrote it, so no sandbox ever runs the system's own
file, which an upgrade would replace. Each copy is `runtimes/<digest>/`: `runsc`, the `gvisor-bin/` folder
of the releases that have one, and a record of what they are. `runtimes/current.json` names the chosen one.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from cellwall.backends.gvisor.flags import offered_in
from cellwall.model.errors import ErrorCode, ProgramUnavailable, SandboxError
from cellwall.store.disk import (
    NewerFormatError,
    discard,
    partial_folder,
    read_record,
    rename_durably,
    runtimes_locked,
    sync_path,
    write_record,
)
from cellwall.store.home import Home
from cellwall.store.shared import borrow, is_borrowed, original_of, store_of

OLDEST_RELEASE = date(2024, 7, 29)
STALE_AFTER_DAYS = 180
# Releases since mid-2026 keep part of the program in this folder, and look for it beside runsc.
SIDECARS = "gvisor-bin"
ELF_MAGIC = b"\x7fELF"

_FORMAT = 1
_CHOICE = "current.json"
_RECORD = "runtime.json"


@dataclass(frozen=True)
class Runtime:
    digest: str
    path: Path
    version: str
    released: date | None
    source: str
    flags: frozenset[str]  # Those that it offers.


def current_runtime(home: Home) -> Runtime:
    """The runsc for new sandboxes: the one that setup chose, else the one on PATH. Never downloads."""
    if runtime := chosen_runtime(home):
        return runtime
    try:
        read_record(home.runtimes / _CHOICE, _FORMAT)
    except NewerFormatError:
        raise _unavailable("the one in this state folder was set up by a later release of Cellwall") from None
    except (OSError, ValueError):
        pass
    try:
        with runtimes_locked(home):
            return chosen_runtime(home) or choose(home, copy_from_path(home))
    except (ProgramUnavailable, OSError) as error:
        if (home.runtimes / _CHOICE).exists():
            raise _unavailable(f"Cellwall's own copy is missing or damaged, and {error}") from error
        raise _unavailable(str(error)) from error


def _unavailable(cause: str) -> SandboxError:
    return SandboxError(
        ErrorCode.BACKEND_UNAVAILABLE,
        f"The sandbox needs gVisor's runsc, but {cause}. Run `cellwall setup` to get it.",
    )


def pinned_runtime(home: Home, digest: str) -> Runtime:
    """The runsc that a checkpoint was written by."""
    if runtime := _stored(home, digest):
        return runtime
    raise SandboxError(
        ErrorCode.CHECKPOINT_INCOMPATIBLE,
        f"Only the runsc that wrote this checkpoint can restore it, and that copy ({digest[:12]}) is "
        f"missing from {home.runtimes} or damaged. The checkpoint is kept. To use it, put the same release "
        "on PATH and run `cellwall setup --runsc path`.",
    )


def upgrade_advice(runtime: Runtime, today: date) -> str:
    """The runtime's age, and how to get a newer one."""
    how = (
        "`cellwall setup --runsc release` gets gVisor's newest release; "
        "checkpoints keep the runsc that wrote them."
    )
    if runtime.released is None:
        return f"runsc {runtime.version} does not say when it was released. {how}"
    days = max((today - runtime.released).days, 0)
    age = f"runsc {runtime.version} was released on {runtime.released}, {_span(days)} ago."
    if days > STALE_AFTER_DAYS:
        return f"{age} It lacks the security fixes made since. {how}"
    return f"{age} {how}"


def _span(days: int) -> str:
    if days < 61:
        return "1 day" if days == 1 else f"{days} days"
    return f"{int(days / 30.4)} months"


def release_date(version: str) -> date | None:
    """The date in a version such as `release-20250414.0`, `0.0~20240729.0` or `nightly-2025-04-14`."""
    for found in re.finditer(r"(?<![0-9a-z])(20\d\d)-?(\d\d)-?(\d\d)(?![0-9a-z])", version):
        with suppress(ValueError):
            return date(*map(int, found.groups()))
    return None


def chosen_runtime(home: Home) -> Runtime | None:
    """The shared store's, unless the user has set up one of their own."""
    own, store = _own_choice(home), store_of(home)
    if store is None or (own and not is_borrowed(home.runtimes / own.digest)):
        return own
    if (offered := _own_choice(store)) is None or (own and own.digest == offered.digest):
        return own
    place = home.runtimes / offered.digest
    if not borrow(home, store.runtimes / offered.digest, place, lambda: _own_choice(store) == offered):
        return own
    choose(home, offered)
    return _own_choice(home)


def _own_choice(home: Home) -> Runtime | None:
    try:
        return _stored(home, read_record(home.runtimes / _CHOICE, _FORMAT)["digest"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def choose(home: Home, runtime: Runtime) -> Runtime:
    write_record(home.runtimes / _CHOICE, _FORMAT, {"digest": runtime.digest})
    return runtime


def _stored(home: Home, digest: str) -> Runtime | None:
    """The copy with this digest, if all its files have their sizes. Hashing them would slow every start."""
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        return None
    folder = home.runtimes / digest
    try:
        record = read_record(folder / _RECORD, _FORMAT)
        if any((folder / name).stat().st_size != file["size"] for name, file in record["files"].items()):
            return None
        return _runtime(original_of(folder), record)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def _runtime(folder: Path, record: dict[str, Any]) -> Runtime:
    version, flags = record["version"], frozenset(record.get("flags", ()))
    return Runtime(folder.name, folder / "runsc", version, release_date(version), record["source"], flags)


def is_part_of(part: Runtime, whole: Runtime) -> bool:
    """Whether it is the same runsc, perhaps without some of its helper programs."""
    files, more = (read_record(each.path.parent / _RECORD, _FORMAT)["files"] for each in (part, whole))
    return all(more.get(name) == file for name, file in files.items())


def is_whole(runtime: Runtime) -> bool:
    """Whether every file of a copy still has its checksum, and runsc may be run."""
    folder = runtime.path.parent
    try:
        same: bool = read_record(folder / _RECORD, _FORMAT)["files"] == _describe_files(folder)
    except (OSError, ValueError, KeyError):
        return False
    return same and os.access(runtime.path, os.X_OK)


def _program_files(folder: Path) -> list[Path]:
    return [folder / "runsc", *sorted((folder / SIDECARS).glob("*"))]


def _describe_files(folder: Path) -> dict[str, dict[str, int | str]]:
    described: dict[str, dict[str, int | str]] = {}
    for path in _program_files(folder):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        described[str(path.relative_to(folder))] = {"size": path.stat().st_size, "sha256": digest}
    return described


def find_on_path() -> Path:
    # A relative entry would mean the working folder, which may be a notebook's and hold anything.
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    found = shutil.which("runsc", path=os.pathsep.join(folders))
    if found is None:
        raise ProgramUnavailable("there is no runsc on PATH")
    return Path(found)


def copy_from_path(home: Home) -> Runtime:
    binary = find_on_path()
    return keep_copy(home, binary, source=f"{binary} on PATH")


def keep_copy(home: Home, binary: Path, *, source: str) -> Runtime:
    """Check a runsc, and copy it into the store with its sidecars. Call with the runtimes locked."""
    binary = binary.resolve()
    with partial_folder(home) as scratch:
        staged = scratch / "runtime"
        staged.mkdir()
        shutil.copyfile(binary, staged / "runsc")
        for sidecar in (binary.parent / SIDECARS).glob("*"):
            if sidecar.is_file():
                (staged / SIDECARS).mkdir(exist_ok=True)
                shutil.copyfile(sidecar, staged / SIDECARS / sidecar.name)
        # runsc executes itself again as `nobody`, whatever the umask was.
        for path in [staged, *staged.rglob("*")]:
            path.chmod(0o755)
        # The copy is what gets examined, because the original can be upgraded at any moment.
        record = _examine(staged / "runsc", source)
        record["files"] = files = _describe_files(staged)
        digest = str(files["runsc"]["sha256"])
        if len(files) > 1:
            # gVisor's kernel is one of the helper programs, so other helpers make another runtime.
            digest = hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()
        folder = home.runtimes / digest

        if (kept := _stored(home, digest)) and is_whole(kept):
            # A download's source is noted, so that it is not downloaded again.
            if kept.flags == set(record["flags"]) and (source == kept.source or source.endswith(" on PATH")):
                return kept
            write_record(folder / _RECORD, _FORMAT, record)
            return _runtime(folder, record)
        for path in _program_files(staged):
            sync_path(path)
        write_record(staged / _RECORD, _FORMAT, record)
        discard(home, folder)
        rename_durably(staged, folder)
    return _runtime(folder, record)


def _examine(binary: Path, source: str) -> dict[str, Any]:
    with binary.open("rb") as file:
        if file.read(len(ELF_MAGIC)) != ELF_MAGIC:
            raise ProgramUnavailable(
                f"{source} is a script or wrapper, and Cellwall must copy the program itself"
            )
    found = re.search(r"^runsc version (\S+)", _ask(binary, "--version", source), re.MULTILINE)
    if found is None:
        raise ProgramUnavailable(f"{source} does not answer `--version` as runsc does")
    version = found[1]
    released = release_date(version)
    listing = _ask(binary, "flags", source)
    # A build from source has no date, so it is judged by whether it knows the platform that Cellwall uses.
    recent = released >= OLDEST_RELEASE if released else "systrap" in listing
    if not recent:
        raise ProgramUnavailable(
            f"{source} is too old (it is {version}, and Cellwall needs {OLDEST_RELEASE} or later)"
        )
    return {"version": version, "source": source, "flags": offered_in(listing)}


def _ask(binary: Path, argument: str, source: str) -> str:
    try:
        answer = subprocess.run(
            [binary, argument],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=30,
        )
    except subprocess.TimeoutExpired as error:
        raise ProgramUnavailable(f"{source} did not answer `{argument}`") from error
    except PermissionError as error:
        raise ProgramUnavailable(
            f"the copy of {source} may not be run (set CELLWALL_HOME to a folder that is not mounted noexec)"
        ) from error
    except OSError as error:
        raise ProgramUnavailable(f"{source} cannot run on this machine ({error.strerror})") from error
    return answer.stdout.decode(errors="replace")
