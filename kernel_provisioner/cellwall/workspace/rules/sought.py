"""Reads from a cell's text and its error which host paths it was after. Both are hostile.

The subject of a request follows from names alone, except that links in it are resolved. So a request is the
same whether or not the path exists.
"""

import os
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from cellwall.model.grants import READ, Wish, is_within
from cellwall.workspace.rules.project import is_too_wide, may_be_offered, model_cache
from cellwall_guest.protocol import paths

_IS_MISSING = re.compile(
    r"No such file|not found|does(?: not|n't) exist|non-existent|No files found|Read-only file system", re.I
)
_QUOTED = re.compile(r"""'([^'\n]{1,500})'|"([^"\n]{1,500})\"""")
_BARE = re.compile(r"(?<!\S)((?:\.\.|~)?/[^\s:,]{1,500})")
# glob and os.path.exists raise nothing, so a path that leads up is taken from the cell's text.
_LEADS_UP = re.compile(r"""["'](\.\.(?:/[^"'\n{*?]{0,300})?)["'{*?]|^[!%].*?\s(\.\./[^\s*?]{0,300})""", re.M)
_CLIMBS = re.compile(r"""\.parents?\b|dirname\(|pardir|["']\.\.["'/]""")
_WANTS_MODEL = re.compile(r"huggingface\.co|LocalEntryNotFound|OfflineModeIsEnabled|file on the Hub")
_SECRETS = {
    ".env": re.compile(r"""load_dotenv|dotenv_values|find_dotenv|%dotenv|env_file|["'/ ]\.env\b"""),
    ".git": re.compile(
        r"""^\s*!\s*git\b|^git |["'(]git["' ]|["'/ ]\.git(?![\w-])|\bRepo\(|InvalidGitRepo|not a git repo""",
        re.M,
    ),
}
_MOST_READ = 20_000
_MOST_PATHS = 50
_GUESTS_OWN = (
    "/tmp",
    "/var/tmp",
    "/dev",
    "/proc",
    "/usr",
    "/opt/sealed",
    paths.PROGRAM,
    paths.MODELS_WORKSPACE,
)
_HOLDS_DATA = ("home", "mnt", "media", "srv", "tmp", "var", "root", "scratch", "nfs", "Users", "Volumes")


def names_in_error(name: str, value: str) -> list[str]:
    """The paths that an error says are not there."""
    if name == "ModuleNotFoundError" or not _IS_MISSING.search(value := value[:2000]):
        return []
    is_about_a_file = name in ("FileNotFoundError", "OSError", "Exception")
    quoted = [
        each for pair in _QUOTED.findall(value) for each in pair if each and (is_about_a_file or "/" in each)
    ]
    return (
        quoted
        or [each.rstrip(".") for each in _BARE.findall(value)]
        or (value.split()[:1] if is_about_a_file else [])
    )


def secrets_sought(text: str) -> list[str]:
    """`.env` and `.git`, if the text looks for them."""
    text = text[:_MOST_READ]
    return [name for name, sign in _SECRETS.items() if name[1:] in text.lower() and sign.search(text)]


class Sought:
    def __init__(self, mounts: list[str]) -> None:
        self._mounts = mounts
        self._has_climbed = False

    def host_path(self, name: str, folder: Path) -> str | None:
        """None for a place that only the guest has."""
        path = os.path.normpath(os.path.join(paths.WORKSPACE, name))
        if "\0" in name or any(is_within(path, each) for each in self._mounts):
            return None
        if not name.startswith("/") or is_within(name, paths.WORKSPACE):
            return os.path.normpath(os.path.join(folder, name.removeprefix(paths.WORKSPACE).lstrip("/")))
        if is_within(path := "/" + path.lstrip("/"), paths.HOME):
            return str(Path.home()) + path.removeprefix(paths.HOME)
        # The guest's /tmp is its own, but a project may lie in the host's.
        is_scratch = is_within(path, "/tmp") and not is_within(str(folder), "/tmp")
        return None if is_scratch or any(is_within(path, each) for each in _GUESTS_OWN[1:]) else path

    def wishes(
        self,
        code: str,
        error: tuple[str, str],
        folder: Path,
        project: Path,
        is_shared: Callable[[Path], bool],
    ) -> Iterator[Wish]:
        code = code[:_MOST_READ]
        self._has_climbed = self._has_climbed or bool(_CLIMBS.search(code))
        if _WANTS_MODEL.search(f"{error[0]} {error[1][:2000]}"):
            yield Wish(READ, model_cache())
        in_text = [first or second for first, second in _LEADS_UP.findall(code)] if ".." in code else []
        for name in islice(dict.fromkeys([*names_in_error(*error), *in_text]), _MOST_PATHS):
            if (path := self.host_path(name, folder)) is None:
                continue
            # A path that was built from /workspace/.. begins at the guest's root.
            if (
                self._has_climbed
                and name.startswith("/")
                and folder != project
                and not is_shared(project / "any")
            ):
                path = (
                    path
                    if name.split("/")[1] in (*_HOLDS_DATA, *project.parts[1:2])
                    else str(project / name[1:])
                )
            if (subject := _subject(path, folder, project, is_shared)) and may_be_offered(subject, project):
                yield Wish(READ, subject)


def _subject(path: str, folder: Path, project: Path, is_shared: Callable[[Path], bool]) -> str | None:
    if not may_be_offered(path, project):
        return None
    for each in (*reversed(Path(path).parents), Path(path)):
        # A link in what is shared, such as `data`, which leads to another disk.
        if is_shared(each) and each.is_symlink() and not is_shared(target := Path(os.path.realpath(each))):
            return (
                str(project)
                if target.is_relative_to(project) and not is_too_wide(str(project))
                else str(target)
            )
    if is_shared(Path(path)):
        return None
    if is_within(path, str(project)) and not is_too_wide(str(project)):
        return None if is_within(path, str(folder)) and project == folder else str(project)
    is_file = bool(os.path.splitext(path)[1])
    above = os.path.dirname(path)
    # Not the folder of a file that lies beside the project, or in a home folder.
    is_narrow = not is_too_wide(above) and not is_within(str(project), above)
    subject = above if is_file and is_narrow else path
    return None if is_within(str(project), subject) else os.path.realpath(subject)
