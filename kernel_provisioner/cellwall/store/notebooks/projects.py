"""What is kept for a project: its remembered grants, denials, packages and environment.

None of it lies in the project's folder, where a clone or an export could plant it.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import PROJECT, Grant, Wish
from cellwall.store.disk import locked, read_record, sync_path, write_record
from cellwall.store.file_identity import identity_of
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.store.supplements import supplement_of

FORMAT = 1


class _Shared:
    """A record that several processes change. Reading it costs one `stat` while it stays the same."""

    def __init__(self, home: Home, project: str, what: str) -> None:
        self.project = project
        self._home = home
        self._path = home.projects / f"{key_of(project)}.{what}.json"
        self._stamp: tuple[int, int, int] | None = None
        self._items: dict[str, Any] = {}

    def _read(self) -> dict[str, Any]:
        try:
            record = read_record(self._path, FORMAT)
        except FileNotFoundError:
            return {}
        except ValueError as error:
            message = f"{self._path} cannot be read: {error}. Delete it to begin again."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message) from None
        # Another project that was put at the same path inherits nothing.
        return dict(record["items"]) if record["identity"] == identity_of(self.project) else {}

    def has_changed(self) -> bool:
        """Since the last call. One that cannot be read counts as empty."""
        stamp = None
        with suppress(OSError):
            stamp = (status := os.stat(self._path)).st_ino, status.st_size, status.st_ctime_ns
        if stamp == self._stamp:
            return False
        self._stamp, self._items = stamp, {}
        with suppress(OSError, SandboxError):
            self._items = self._read()
        return True

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Any]]:
        with locked(self._home.locks / "projects"):
            yield (items := self._read())
            if items:
                fields = {"project": self.project, "identity": identity_of(self.project), "items": items}
                write_record(self._path, FORMAT, fields)
            else:
                self._path.unlink(missing_ok=True)
                sync_path(self._path.parent)


class RememberedGrants(_Shared):
    _WHAT = "grants"

    def __init__(self, home: Home, project: str) -> None:
        super().__init__(home, project, self._WHAT)

    @classmethod
    def of_all_projects(cls, home: Home) -> Iterator[Self]:
        for path in sorted(home.projects.glob(f"*.{cls._WHAT}.json")):
            with suppress(OSError, ValueError):
                yield cls(home, read_record(path, FORMAT)["project"])

    def all(self) -> list[Grant]:
        self.has_changed()
        return [Grant(**each) for each in self._items.values()]

    def add(self, wish: Wish) -> Grant:
        with self._changing() as items:
            same = (grant for each in items.values() if (grant := Grant(**each)).wish == wish)
            grant = next(same, Grant(wish.kind, wish.subject, PROJECT, wish.is_active))
            items[grant.id] = asdict(grant)
        return grant

    def remove(self, grant_id: str) -> None:
        with self._changing() as items:
            items.pop(grant_id, None)

    def drop(self, is_meant: Callable[[Wish], bool]) -> list[Grant]:
        dropped = [each for each in self.all() if is_meant(each.wish)]
        for each in dropped:
            self.remove(each.id)
        return dropped


class Denials(RememberedGrants):
    """What a person has said no to. It is plainly absent, and is not asked for again."""

    _WHAT = "denials"


class PinnedPackages(_Shared):
    """For each requirement that is remembered, the keys of the wheels that it was last met with."""

    def __init__(self, home: Home, project: str) -> None:
        super().__init__(home, project, "packages")

    @classmethod
    def keys_of_all_projects(cls, home: Home) -> set[str]:
        """Raises OSError or ValueError."""
        records = (read_record(path, FORMAT) for path in home.projects.glob("*.packages.json"))
        live = (each for each in records if os.path.isdir(each["project"]))
        return {key for record in live for keys in record["items"].values() for key in keys}

    def all(self) -> dict[str, list[str]]:
        self.has_changed()
        return dict(self._items)

    def replace(self, pins: dict[str, list[str]], dropped: Collection[str]) -> None:
        with self._changing() as items:
            for requirement in (*dropped, *pins):
                items.pop(requirement, None)
            items |= pins


@dataclass(frozen=True)
class MadeEnvironment:
    python: str
    watched: list[str]  # The project's files that it was made from, or whose absence counted.
    fingerprint: str
    to_build: str  # The arguments with which pip installs its paths and repositories, in a kernel.
    built: list[str] | None = None  # The keys of what that has added.
    written: list[str] = field(default_factory=list)  # The files that it has left in the project.
    variables: dict[str, str] = field(default_factory=dict)  # That its file sets.


def _fingerprint(paths: list[str]) -> str:
    """By contents, since a new time alone must not have loose requirements resolved again."""
    facts: list[object] = []
    for path in paths:
        facts.append(path)
        with suppress(OSError):
            if os.path.isdir(path):
                facts.append(sorted(each for each in os.listdir(path) if each.endswith("-info")))
            elif os.path.isfile(path):
                with open(path, "rb") as file:
                    facts.append(hashlib.sha256(file.read(64 << 20)).hexdigest())
    return key_of(facts)


class MadeEnvironments(_Shared):
    """By the file that each came from."""

    def __init__(self, home: Home, project: str) -> None:
        super().__init__(home, project, "environments")

    @classmethod
    def of_all_projects(cls, home: Home) -> list[MadeEnvironment]:
        """Raises OSError or ValueError."""
        records = (read_record(path, FORMAT) for path in home.projects.glob("*.environments.json"))
        live = (each for each in records if os.path.isdir(each["project"]))
        return [MadeEnvironment(**each) for record in live for each in record["items"].values()]

    def current(self, file: str) -> MadeEnvironment | None:
        """None if the project's files have changed, or a part of it is gone."""
        self.has_changed()
        if file not in self._items:
            return None
        made = MadeEnvironment(**self._items[file])
        built = (self._home.packages / key for key in made.built or ())
        is_whole = all(
            map(os.path.exists, (Path(made.python), *supplement_of(self._home, made.python), *built))
        )
        return made if is_whole and made.fingerprint == _fingerprint(made.watched) else None

    def keep(
        self, file: str, python: str, watched: list[str], to_build: str, variables: dict[str, str]
    ) -> MadeEnvironment:
        made = MadeEnvironment(python, watched, _fingerprint(watched), to_build, variables=variables)
        with self._changing() as items:
            items[file] = asdict(made)
        return made

    def note_built(self, file: str, keys: list[str], written: list[str]) -> None:
        with self._changing() as items:
            if file in items:
                items[file] = items[file] | {"built": keys, "written": written}


class LatestEnvironment:
    """The project's own that the latest kernel used, if any. The next one most likely wants it too."""

    def __init__(self, home: Home) -> None:
        self._path = home.path / "latest-environment.json"

    def python(self) -> str | None:
        with suppress(OSError, ValueError, KeyError):
            return str(read_record(self._path, FORMAT)["python"])
        return None

    def note(self, python: str | None) -> None:
        with suppress(OSError):
            if python is None:
                self._path.unlink()
            elif python != self.python():
                write_record(self._path, FORMAT, {"python": python}, durable=False)
