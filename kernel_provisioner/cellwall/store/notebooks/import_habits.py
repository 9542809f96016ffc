"""Which slow modules each project's notebooks import, and which project last started a kernel.

It only says what a spare imports ahead, so a record that is lost or damaged costs nothing but time.
"""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from cellwall.store.disk import NewerFormatError, locked, read_record, write_record
from cellwall.store.home import Home

FORMAT = 1
_PARTS = {
    "scipy": """
        cluster fft integrate interpolate io linalg ndimage optimize signal sparse spatial special stats
    """,
    "sklearn": """
        base calibration cluster compose covariance datasets decomposition discriminant_analysis dummy
        ensemble feature_extraction feature_selection gaussian_process impute inspection linear_model
        manifold metrics mixture model_selection multiclass naive_bayes neighbors neural_network pipeline
        preprocessing svm tree utils
    """,
    "statsmodels": "api formula graphics regression stats tsa",
}
# Cells are hostile, so they choose only among these. None changes how another library draws or computes.
MODULES = tuple(f"{package}.{part}" for package, parts in _PARTS.items() for part in parts.split())
_UNSUITED = "unsuited"
_KEPT_FOR = 14 * 24 * 3600
_MOST_PROJECTS = 50

# By project, the latest last: when each module was last imported, or the project last found unsuited.
_Table = dict[str, dict[str, float]]


class ImportHabits:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._path = home.projects / "imports.json"

    def _read(self) -> _Table:
        """Raises NewerFormatError."""
        since = time.time() - _KEPT_FOR
        try:
            projects = read_record(self._path, FORMAT)["projects"].items()
            return {
                project: {name: when for name, when in times.items() if when > since}
                for project, times in projects
            }
        except NewerFormatError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return {}

    def _modules(self) -> dict[str, list[str]]:
        with suppress(NewerFormatError):
            return {
                project: [each for each in MODULES if each in times and _UNSUITED not in times]
                for project, times in self._read().items()
            }
        return {}

    def of(self, project: str) -> list[str]:
        return self._modules().get(project, [])

    def of_the_latest(self) -> list[str]:
        return next(reversed(self._modules().values()), [])

    def note_start(self, project: str) -> None:
        if next(reversed(self._modules()), project) != project:
            self.note_imports(project, ())

    def note_imports(self, project: str, modules: Collection[str]) -> None:
        with suppress(OSError, NewerFormatError), self._changing(project) as times:
            times.update(dict.fromkeys(modules, time.time()))

    def note_unsuited(self, project: str) -> None:
        """Its cells set these packages up before they import them."""
        self.note_imports(project, [_UNSUITED])

    @contextmanager
    def _changing(self, project: str) -> Iterator[dict[str, float]]:
        with locked(self._home.locks / "imports"):
            table = self._read()
            yield (times := table.pop(project, {}))
            others = [each for each in table.items() if each[1]][1 - _MOST_PROJECTS :]
            write_record(self._path, FORMAT, {"projects": dict(others) | {project: times}}, durable=False)
