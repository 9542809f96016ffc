"""Pending changes as a person sees them: listed, compared, applied, discarded and reverted.

Paths start at the project, and a folder's stands for all that is in it. The SDK has the public forms.
"""

import difflib
import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import Wish
from cellwall.model.rules import Restrictions, Rule
from cellwall.store.changes.log import FILE, FOLDER, GONE, LINK, Change, ChangeLog, project_folder
from cellwall.store.home import Home
from cellwall.store.stamps import pinned, stamp_of
from cellwall.workspace.inbound.users_files import whole_project
from cellwall.workspace.legacy import take_in_unwritten
from cellwall.workspace.outbound.applying import CONFLICT, WHY_BY_STATE, Applier, Choice, is_quiet
from cellwall.workspace.outbound.holding import Ties
from cellwall.workspace.outbound.reverting import revert
from cellwall.workspace.pending import Pending
from cellwall.workspace.rules.coverage import NO_GRANT, Coverage, folder_rule, is_folder

Json = dict[str, Any]
_LARGEST_COMPARED = 1 << 20
_LONGEST_DIFF = 4 << 20
# Between the first difference and the last. difflib's time grows with its square.
_MOST_COMPARED_LINES = 5000


class Review:
    def __init__(
        self, pending: Pending, quota: int, rules: Sequence[Rule], is_shown: Callable[[str], bool]
    ) -> None:
        self.pending = pending
        self.waiting: dict[str, str] = {}  # Why a kernel's grants did not apply a change, if it has tried.
        self._log = pending.log
        self._applier = Applier(pending, quota, is_shown)
        self._is_shown = is_shown
        self._forbidden = Restrictions(rules)
        self._counted = (-1, 0)

    @classmethod
    def of_project(cls, home: Home, project: Path, quota: int, rules: Sequence[Rule]) -> Self:
        """For a process that runs no kernel."""
        pending = Pending(home, ChangeLog(project_folder(home, project), project))
        take_in_unwritten(pending)
        return cls(pending, quota, rules, whole_project(project))

    def _coverage(self) -> Coverage:
        return Coverage(self.pending.root, self._forbidden, lambda folder: self._log.names.get(folder, ()))

    def _listed(self) -> Iterator[tuple[str, Change]]:
        """A rename is one change, and a folder is one only if nothing in it is."""
        changes = {
            path: each for path, each in self._log.changes.items() if not is_quiet(self.pending, path, each)
        }
        origins = {each.origin for each in changes.values()}
        for path, change in changes.items():
            if not (
                (change.kind == GONE and path in origins) or (is_folder(change) and path in self._log.names)
            ):
                yield path, change

    def count(self) -> int:
        """Without a look at the user's files, so it may include some that have given way."""
        with self._log.lock:
            self._log.catch_up()
            if self._counted[0] != self._log.generation:
                self._counted = self._log.generation, sum(1 for _ in self._listed())
            return self._counted[1]

    def _chosen(self, typed: Sequence[str]) -> tuple[set[str], set[str]]:
        """All at and beneath these paths that still stand, and which of them are conflicts."""
        self._log.catch_up()
        paths = set() if typed else set(self._log.changes)
        for path in map(self._normal, typed):
            found = {*self._log.beneath(path), *({path} & self._log.changes.keys())}
            if path and not found:
                message = f"No change is pending at {path!r}. `cellwall changes` lists them."
                raise SandboxError(ErrorCode.FILE_NOT_FOUND, message)
            paths |= found
        judged = {path: self.pending.current(path) for path in paths}
        return paths & self._log.changes.keys(), {
            path for path, each in judged.items() if each and each.is_conflict
        }

    def _normal(self, typed: object) -> str:
        if not isinstance(typed, str) or "\0" in typed:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{repr(typed)[:100]} is not a path.")
        path = posixpath.relpath(posixpath.join(self.pending.root, typed), self.pending.root)
        if path.split("/")[0] == "..":
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, f"{typed!r} lies outside the project {self.pending.root}."
            )
        return "" if path == "." else path

    def has(self, typed: str) -> bool:
        """Whether a change is pending at or beneath this path."""
        with self._log.lock, suppress(SandboxError):
            self._log.catch_up()
            return (path := self._normal(typed)) in self._log.changes or path in self._log.names
        return False

    def listing(self, paths: Sequence[str] = ()) -> list[Json]:
        with self._log.lock:
            chosen, conflicts = self._chosen(paths)
            coverage = self._coverage()
            listed = sorted(each for each in self._listed() if each[0] in chosen or each[1].origin in chosen)
            return [self._row(path, change, path in conflicts, coverage) for path, change in listed]

    def _row(self, path: str, change: Change, is_conflict: bool, coverage: Coverage) -> Json:
        author, source = self._log.authors[change.by], self._log.changes.get(change.origin or "")
        is_renamed = source is not None and source.kind == GONE
        kind = "added" if change.base is None else "deleted" if change.kind == GONE else "modified"
        blob = stamp_of(self.pending.blob_of(change)) if change.kind == FILE else None
        why = WHY_BY_STATE.get(change.state) or coverage.why_never(path) or self.waiting.get(path)
        return {
            "path": path,
            "kind": "renamed" if is_renamed else kind,
            "from": change.origin if is_renamed else None,
            "type": FOLDER if is_folder(change) else LINK if change.kind == LINK else FILE,
            "size": blob.size if blob else None,
            "notebook": author.notebook or None,
            "sandbox": author.sandbox,
            "cell": author.cell,
            "cell_id": author.cell_id,
            "conflict": is_conflict,
            "active": coverage.why_active(f"{path}/any" if is_folder(change) else path, change),
            "waits": CONFLICT if is_conflict else why,
        }

    def diff(self, paths: Sequence[str] = ()) -> str:
        """From the user's files to what cells see. The text is the sandbox's, and so hostile."""
        text = ""
        with self._log.lock:
            for number, row in enumerate(rows := self.listing(paths)):
                if len(text) > _LONGEST_DIFF:
                    return f"{text}… and {len(rows) - number:,} more. Name a path to see it.\n"
                text += self._diff_of(row, self._log.changes[row["path"]])
        return text

    def _diff_of(self, row: Json, change: Change) -> str:
        old_name, name = (
            each if each.isprintable() else ascii(each) for each in (row["from"] or row["path"], row["path"])
        )
        what = f"{old_name} -> {name}" if row["from"] else name
        head = f"{row['kind']}: {what}{'/' if is_folder(change) else ''}\n"
        if change.base and change.kind in (FILE, FOLDER) and change.mode != change.base.mode & 0o777:
            head += f"mode {change.base.mode & 0o777:o} -> {change.mode:o}\n"
        if change.kind == LINK:
            return f"{head}a link to {change.target!a}\n"
        if is_folder(change):
            return head
        # The caller may pass this on to the sandbox's author, so it shows no file that is withheld.
        before = row["from"] or row["path"]
        old = _lines(self.pending.host_path(before)) if self._is_shown(before) else []
        new = _lines(os.path.realpath(self.pending.blob_of(change))) if change.kind == FILE else []
        if old is None or new is None:
            return f"{head}It is not text, or is too large to compare.\n"
        return head + _unified(old, new, f"a/{old_name}", f"b/{name}")

    def apply(self, paths: Sequence[str] = (), *, everything: bool = False) -> Json:
        """Code and configuration need `everything`, or their own path. A conflict needs its own path."""
        with self._log.lock:
            chosen, coverage = self._chosen(paths)[0], self._coverage()
            chosen = (ties := Ties(self._log.changes)).closed(chosen)
            chosen |= {each for path in chosen for each in _above(path) if self._kind_at(each) == FOLDER}
            named = ties.closed(set(map(self._normal, paths)) & chosen)
            coverage.files = {each for each in named if self._kind_at(each) != LINK}
            coverage.rules = [folder_rule("", everything)]

            def holds_up(path: str, other: str) -> bool:
                """A notebook's own folder is no data set, so code in it holds up nothing."""
                author = self._log.authors[self._log.changes[path].by]
                return path in chosen and path.rpartition("/")[0] not in ("", author.folder)

            def why_not(path: str, change: Change) -> str | None:
                return coverage.why_not(path, change) if path in chosen else NO_GRANT

            listed = dict(self._listed())
            outcome = self._applier.apply(
                Choice(why_not, holds_up, named.__contains__, True), os.urandom(4).hex()
            )
        advice = (
            "needs a grant of its own",
            "is applied only by its own path" + (" or with --all" if not everything else ""),
        )
        left = {path: why.replace(*advice) for path, why in (outcome.refused | outcome.waiting).items()}
        return {
            "applied": [path for path in outcome.applied if path in listed],
            "waiting": [
                {"path": path, "why": left[path]} for path in sorted(left.keys() & chosen & listed.keys())
            ],
        }

    def apply_covered(self, grants: Sequence[Wish]) -> list[str]:
        """As a kernel would that has these grants for the project. Gives the paths."""
        (coverage := self._coverage()).add_grants(grants)
        return self._applier.apply(Choice(coverage.why_not, coverage.holds_up), os.urandom(4).hex()).applied

    def _kind_at(self, path: str) -> str | None:
        return change.kind if (change := self._log.changes.get(path)) else None

    def discard(self, paths: Sequence[str] = ()) -> Json:
        with self._log.lock:
            if not self._chosen(paths)[0]:
                return {"discarded": []}
            with self._log.changing():
                chosen, conflicts = self._chosen(paths)
                chosen = Ties(self._log.changes).closed(chosen)
                above = {each for path in chosen for each in _above(path)}
                chosen |= {each for each in above if self._is_in_the_way(each, chosen)}
                listed = [path for path, _ in self._listed() if path in chosen]
                for path in conflicts:
                    if self._kind_at(path) == FILE:
                        self.pending.keep_as_artifact(path, self._log.changes[path])
                self._log.commit(dict.fromkeys(chosen))
        return {"discarded": sorted(listed)}

    def _is_in_the_way(self, folder: str, chosen: set[str]) -> bool:
        """One that hides what comes back, or that was made only for what goes."""
        if (kind := self._kind_at(folder)) != FOLDER:
            return kind is not None
        return all(each in chosen or self._kind_at(each) == FOLDER for each in self._log.beneath(folder))

    def revert(self, only_of: str | None = None) -> Json:
        """With a sandbox's id, the last application must be of its own changes."""
        return {"reverted": revert(self.pending, only_of)}


def _above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _lines(host_path: str) -> list[str] | None:
    """None unless it is text."""
    try:
        with pinned(host_path) as (pin, status):
            if status.st_size > _LARGEST_COMPARED or not os.path.isfile(pin):
                return None
            text = Path(pin).read_bytes().decode(errors="replace")
    except OSError:
        return []
    return None if "\0" in text else text.splitlines(keepends=True)


def _same_at_start(old: list[str], new: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))


def _unified(old: list[str], new: list[str], old_name: str, new_name: str) -> str:
    same_start = _same_at_start(old, new)
    same_end = _same_at_start(old[same_start:][::-1], new[same_start:][::-1])
    if min(len(old), len(new)) - same_start - same_end > _MOST_COMPARED_LINES:
        return "Too many lines differ to compare them.\n"
    lines = difflib.unified_diff(old, new, old_name, new_name)
    return "".join(
        each if each.endswith("\n") else f"{each}\n\\ No newline at end of file\n" for each in lines
    )
