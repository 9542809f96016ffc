"""Reads from cells' text which slow modules a project imports, so that its next spare can have them ready."""

import re
from typing import Any

from cellwall.model.in_force import FixedProfile
from cellwall.store.notebooks.import_habits import MODULES, ImportHabits

_MOST_READ = 20_000
_IMPORT = re.compile(r"(?:^|;)[ \t]*(?:from +([\w.]+) +)?import +(\([^()]*|[^;#\n]*)", re.MULTILINE)
# seaborn itself adds colour maps and widgets as it is imported, and most of its time is this.
_BY_WAY_OF = {"seaborn": "scipy.stats"}
# Either would come too late for a package that is already imported.
_SETTING = re.compile(r"\b(?:SCIPY|SKLEARN|JOBLIB|LOKY)_[A-Z]")
_INSTALL = re.compile(r"\b(?:pip3?|uv) .{0,400}\b(?:scipy|scikit.learn|statsmodels|joblib)\b", re.IGNORECASE)


def learns_imports(profile: FixedProfile) -> bool:
    """Whoever sets `preload` has said what is to be imported."""
    return profile.preload is None and profile.backend == "gvisor"


def imported_by(code: str) -> set[str]:
    found = set()
    for source, listed in _IMPORT.findall(code[:_MOST_READ]):
        for name in re.findall(r"(?:^\(?|,)\s*([\w.]+)", listed):
            parts = (f"{source}.{name}" if source else name.lstrip(".")).split(".")
            found.add(_BY_WAY_OF.get(parts[0], ".".join(parts[:2])))
    return found.intersection(MODULES)


def sets_packages_up(code: str) -> bool:
    return any(each.search(code, 0, _MOST_READ) for each in (_SETTING, _INSTALL))


class ImportWatch:
    def __init__(self, habits: ImportHabits, project: str) -> None:
        self._habits = habits
        self._project = project
        self._noted: set[str] = set()
        habits.note_start(project)

    def hear(self, event: dict[str, Any]) -> None:
        if event["event"] != "cell_started" or not isinstance(code := event["code"], str):
            return
        if sets_packages_up(code):
            self._habits.note_unsuited(self._project)
        elif new := imported_by(code) - self._noted:
            self._noted |= new
            self._habits.note_imports(self._project, new)
