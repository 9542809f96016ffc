"""Notices when a cell first imports a preloaded package, and compares what that package would now find.

Importing a module that is already loaded runs no finder and no hook. Python does ask the module's spec
whether it is still `_initializing`, so that question is listened for. Unlike a replaced `__import__`, this
adds no frame to tracebacks and warnings, and costs a cell that imports nothing no time.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from opcode import opmap
from types import FrameType
from typing import Any

from cellwall_guest.kernel.preload import catching_up, recording
from cellwall_guest.kernel.preload.recording import Package

_THREADS = ("OMP_", "OPENBLAS_", "GOTO_", "MKL_", "BLIS_", "KMP_")
# Compiled code reads variables out of the recorder's sight. These are the prefixes that it is known to use.
_READ_NATIVELY = {
    "numpy": (*_THREADS, "NPY_", "NUMPY_"),
    "scipy": _THREADS,
    "sklearn": _THREADS,
    "torch": (*_THREADS, "TORCH_", "PYTORCH_"),
    "pyarrow": ("ARROW_",),
    "polars": ("POLARS_",),
    "tensorflow": ("TF_",),
}
# scikit-learn, joblib and others set these for themselves, just before they import numpy.
_SET_BY_LIBRARIES = {"KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK"}
# A package reads these as it is imported, for its speed or its caches.
_ONLY_NOTED = (*_THREADS, "NUMPY_MADVISE_", "PILLOW_", "SOURCE_DATE_EPOCH", "XDG_CACHE_HOME")
# These import numpy only because it is there, as a cell shows a value or lists its variables.
_IMPORT_IF_LOADED = ("IPython.core.formatters", "IPython.core.magics.namespace")
_SEALED_PATH = [each for each in sys.path if each.startswith((sys.prefix, sys.base_prefix))]
_REMEDY = "With `preload` set to none, the kernel imports nothing ahead of the notebook."


class PreloadError(Exception):
    """A cell has imported something other than the stock kernel would have."""


def _is_importing(frame: FrameType) -> bool:
    """A module's missing attribute raises the same question."""
    if frame.f_globals.get("__name__") in _IMPORT_IF_LOADED:
        return False
    code = frame.f_code
    return code.co_name == "_find_and_load" or code.co_code[frame.f_lasti] == opmap["IMPORT_NAME"]


def _unsealed_names() -> set[str] | None:
    """All that the module path offers outside the image. None if that cannot be listed.

    One look at each folder spares a search of the whole path for each of a hundred packages.
    """
    names: set[str] = set()
    for folder in sys.path:
        try:
            if folder not in _SEALED_PATH:
                names.update(each.partition(".")[0] for each in os.listdir(folder or "."))
        except FileNotFoundError:
            continue
        except (OSError, TypeError, ValueError):
            return None
    return names


class FirstImports:
    def __init__(self) -> None:
        self._waiting: dict[str, Package] = {}
        self._variables: dict[str, dict[str, str]] = {}  # As each package found them.
        self._origins: dict[str, str | None] = {}
        self._is_heeding = True
        self._faults: list[str] = []  # Those that can change a result, until a cell has failed for them.
        self.may_list = True  # Otherwise each package is looked for by its name.

    def watch(self, packages: dict[str, Package]) -> None:
        for name, package in packages.items():
            self._waiting.setdefault(name, Package()).add(package)
            self._variables.setdefault(name, dict(os.environ))
            self._origins.setdefault(name, self._found(name))
            listening = self._listening_spec(name)
            for module in package.modules:
                if type(spec := getattr(sys.modules.get(module), "__spec__", None)) is ModuleSpec:
                    spec.__class__ = listening

    def fail_cell(self, shell: Any, result: Any) -> None:
        """After each cell. The import itself cannot raise: Python drops an error in `_initializing`."""
        if self._faults:
            said, self._faults = " ".join(self._faults), []
            error = PreloadError(
                f"{said} So this cell's result may be wrong. {_REMEDY} To go on regardless, run it again."
            )
            shell.showtraceback((PreloadError, error, None), exception_only=True)
            result.error_in_exec = error

    @contextmanager
    def unheeded(self) -> Iterator[None]:
        """For imports that are not the notebook's."""
        self._is_heeding = False
        try:
            yield
        finally:
            self._is_heeding = True

    def preload(self, module: str) -> None:
        """One more, before any cell. What it imports, and the variables that it sets, are no cell's doing."""
        before = set(os.environ.items())
        with self.unheeded():
            packages = recording.preload([module], extending=self._waiting)
        added = set(os.environ.items()) - before
        for variables in self._variables.values():
            variables.update(added)
        self.watch(packages)

    def _listening_spec(self, name: str) -> type[ModuleSpec]:
        def ask(spec: ModuleSpec) -> bool:
            if name not in self._waiting:
                spec.__class__ = ModuleSpec
            elif self._is_heeding and _is_importing(sys._getframe(1)):
                self._settle(name)
            return False

        def tell(spec: ModuleSpec, value: bool) -> None:
            vars(spec)["_initializing"] = value

        return type("ModuleSpec", (ModuleSpec,), {"_initializing": property(ask, tell)})

    @staticmethod
    def _found(name: str) -> str | None:
        spec = PathFinder.find_spec(name)
        return spec.origin if spec else None

    def _with_imports(self, name: str) -> Iterator[tuple[str, Package]]:
        if package := self._waiting.pop(name, None):
            for each in sorted(package.imports):
                yield from self._with_imports(each)
            yield name, package

    def _settle(self, imported: str) -> None:
        rivals = _unsealed_names() if self.may_list else None
        # All are taken off the list first, because catching up imports them too.
        missed = [
            each
            for name, package in list(self._with_imports(imported))
            for each in self._missed(name, package, has_rival=rivals is None or name in rivals)
        ]
        if missed:
            print("Cellwall:", *missed, _REMEDY, file=sys.stderr)

    def _missed(self, name: str, package: Package, *, has_rival: bool) -> Iterator[str]:
        """Gives what is worth a note, and keeps the faults."""
        if has_rival and (origin := self._found(name)) not in (None, self._origins[name]):
            self._faults.append(f"{origin} is not used, because another {name} was preloaded.")
            return
        prefixes = _READ_NATIVELY.get(name, ())
        watched = package.variables | {each for each in os.environ if each.startswith(prefixes)}
        watched -= _SET_BY_LIBRARIES
        changed = {each for each in watched if os.environ.get(each) != self._variables[name].get(each)}
        changed |= {each for each in package.files if os.path.exists(each)}
        module: Any = sys.modules.get(name)
        try:
            changed -= catching_up.catch_up(name, module, changed)
        except Exception as error:
            yield f"The preloaded {name} could not take up its settings ({error})."
        said = f"{name} was preloaded, so it has not read {', '.join(sorted(changed))}."
        if any(not each.startswith(_ONLY_NOTED) for each in changed & (package.variables | package.files)):
            self._faults.append(said)
        elif changed:
            yield said


first_imports = FirstImports()
