"""Works out what to ask for when a program wants a host path outside the project. The path is hostile.

The subject of a request follows from names alone, except that links in it are resolved. So a request is the
same whether or not the path exists.
"""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from cellwall.model.grants import is_within
from cellwall.workspace.rules.project import is_too_wide, may_be_offered
from cellwall_guest.protocol import paths

_IS_MISSING = re.compile(
    r"No such file|not found|does(?: not|n't) exist|non-existent|No files found|Read-only file system", re.I
)
_QUOTED = re.compile(r"""'([^'\n]{1,500})'|"([^"\n]{1,500})\"""")
_BARE = re.compile(r"(?<!\S)((?:\.\.|~)?/[^\s:,]{1,500})")
_WANTS_MODEL = re.compile(r"huggingface\.co|LocalEntryNotFound|OfflineModeIsEnabled|file on the Hub")
_MOST_PATHS = 50
_GUESTS_OWN = (
    *("/var/tmp", "/dev", "/proc", "/usr", "/opt/sealed"),
    *(paths.PROGRAM, paths.MODELS_WORKSPACE, paths.WHEELHOUSE, paths.PRIVATE),
)
# Notebooks look for these to learn whether they run on Colab, Kaggle, Databricks or SageMaker.
OTHER_PLATFORMS = ("/content", "/gdrive", "/kaggle", "/dbfs", "/databricks", "/opt/ml")


def names_in_error(name: str, value: str) -> list[str]:
    """The paths that an error says are not there. Outside the project, compiled code leaves no other sign."""
    if name == "ModuleNotFoundError" or not _IS_MISSING.search(value := value[:2000]):
        return []
    is_about_a_file = name in ("FileNotFoundError", "OSError", "Exception")
    quoted = [
        each for pair in _QUOTED.findall(value) for each in pair if each and (is_about_a_file or "/" in each)
    ]
    bare = [each.rstrip(".") for each in _BARE.findall(value)]
    return (quoted or bare or (value.split()[:1] if is_about_a_file else []))[:_MOST_PATHS]


def wants_a_model(name: str, value: str) -> bool:
    """Hugging Face's libraries give up without trying while they are kept offline."""
    return _WANTS_MODEL.search(f"{name} {value[:2000]}") is not None


def host_path(name: str, folder: Path, mounts: Iterable[str]) -> str | None:
    """None for a place that only the guest has."""
    path = os.path.normpath(os.path.join(paths.WORKSPACE, name))
    if "\0" in name or any(is_within(path, each) for each in mounts):
        return None
    if not name.startswith("/") or is_within(name, paths.WORKSPACE):
        return os.path.normpath(os.path.join(folder, name.removeprefix(paths.WORKSPACE).lstrip("/")))
    if is_within(path := "/" + path.lstrip("/"), paths.HOME):
        return str(Path.home()) + path.removeprefix(paths.HOME)
    # The guest's /tmp is its own, but the notebook may lie in a folder of the host's.
    is_scratch = is_within(path, "/tmp") and Path(path).parts[:3] != folder.parts[:3]
    return None if is_scratch or any(is_within(path, each) for each in _GUESTS_OWN) else path


def subject_outside(path: str, project: Path, is_shared: Callable[[Path], bool]) -> str | None:
    if not may_be_offered(path, project) or is_shared(Path(path)):
        return None
    is_file, above = bool(os.path.splitext(path)[1]), os.path.dirname(path)
    # Not the folder of a file that lies beside the project, or in a home folder.
    is_narrow = not is_too_wide(above) and not is_within(str(project), above)
    subject = above if is_file and is_narrow else path
    if is_within(str(project), subject):
        return None
    return subject if may_be_offered(subject := os.path.realpath(subject), project) else None
