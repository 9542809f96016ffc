"""Tells a kernel when another kernel of the project has written a newer version of a shared file."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cellwall.model.errors import SandboxError
from cellwall.store.home import Home
from cellwall.store.projects import Unwritten, UnwrittenFiles
from cellwall.workspace.carried.survey import stamp_of

_MOST_NAMED = 5


class NewerVersions:
    def __init__(self, home: Home, project: Path, lacks: Callable[[Path, str], bool]) -> None:
        """`lacks` says whether the kernel shares a path, and does not have that digest there."""
        self.told: dict[Path, Unwritten] = {}
        self._project = project
        self._files = UnwrittenFiles(home, project)
        self._known: dict[str, Unwritten] = {}
        self._lacks = lacks
        self._must_look = False

    def publish(self, versions: dict[str, Unwritten | None]) -> None:
        if any(versions.values()) or self._known.keys() & versions.keys() or self._reload():
            with suppress(OSError, SandboxError):
                self._files.update(versions)

    def _reload(self) -> bool:
        if has_changed := self._files.has_changed():
            self._known, self._must_look = self._files.known, True
        return has_changed

    def look_again(self) -> None:
        """What the kernel shares has changed."""
        self._must_look = True

    def _is_newer(self, path: str, version: Unwritten) -> bool:
        is_unchanged = stamp_of(path) == (tuple(version.host) if version.host else None)
        return is_unchanged and self._lacks(Path(path), version.sha256)

    def unannounced(self) -> list[Path]:
        """Those with an older copy on the host, which a cell would read without any error."""
        self._reload()
        if not self._must_look:
            return []
        self._must_look = False
        return self._tell(lambda path, version: bool(version.host) and self.told.get(Path(path)) != version)

    def named_in(self, code: str, error: str) -> list[Path]:
        """A missing one is worth a word only if the cell failed for it."""
        return self._tell(
            lambda path, version: os.path.basename(path) in (code + error if version.host else error)
        )

    def _tell(self, is_wanted: Callable[[str, Unwritten], bool]) -> list[Path]:
        found = {
            Path(path): each
            for path, each in self._known.items()
            if is_wanted(path, each) and self._is_newer(path, each)
        }
        self.told |= found
        return list(found)

    def sentences(self, paths: list[Path]) -> list[str]:
        lines = []
        for path in paths[:_MOST_NAMED]:
            version, name = self.told[path], str(path.relative_to(self._project))
            state = "is out of date" if version.host else "is missing"
            lines.append(
                f"{name!r} {state}: {version.writer!r} wrote a newer version, which has not been written "
                f"back. It is artifact {version.sha256[:12]}."
            )
        more = len(paths) - _MOST_NAMED
        return lines + [f"So are {more:,} more files; `cellwall artifacts` lists them."] * (more > 0)
