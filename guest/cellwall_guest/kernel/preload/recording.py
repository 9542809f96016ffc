"""Imports the preloaded modules, and notes what each package looks at meanwhile."""

import builtins
import importlib
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any


@dataclass
class Package:
    modules: list[str] = field(default_factory=list)
    imports: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)  # Relative to the working directory.

    def add(self, more: "Package") -> None:
        self.modules += more.modules
        self.imports |= more.imports
        self.variables |= more.variables
        self.files |= more.files


def _top(module: str) -> str:
    return module.partition(".")[0]


class _Recorder:
    def __init__(self) -> None:
        self.packages: dict[str, Package] = defaultdict(Package)
        self.scanners: list[Package] = []  # They went through all variables, which says nothing of any one.

    def _importing(self) -> Package:
        """The package whose module is being run. What the standard library reads, it reads for that one."""
        frame: Any = sys._getframe()
        while frame is not None:
            name = _top(str(frame.f_globals.get("__name__")))
            if frame.f_code.co_name == "<module>" and name not in sys.stdlib_module_names:
                return self.packages[name]
            frame = frame.f_back
        return Package()

    def module(
        self, name: str, _globals: object = None, _locals: object = None, *rest: Any, **_: Any
    ) -> None:
        if not any(rest[1:]):  # A relative import stays within its package.
            self._importing().imports.add(_top(name))

    def variable(self, _environment: object, name: str | bytes) -> None:
        # Notebooks often extend PATH, and matplotlib reads it only to build its list of fonts.
        self._importing().variables |= {os.fsdecode(name)} - {"PATH"}

    def scan(self, _environment: object) -> None:
        self.scanners.append(self._importing())

    def file(self, path: object = None, *_: object, **options: object) -> None:
        if isinstance(path, str | os.PathLike) and options.get("dir_fd") is None:
            name = os.fsdecode(path)
            if not os.path.isabs(name) and not os.access(name, os.F_OK):
                self._importing().files.add(name)


@contextmanager
def _overheard(owner: object, name: str, listener: Callable[..., None]) -> Iterator[None]:
    stock, listeners = getattr(owner, name), [listener]

    def overheard(*arguments: Any, **options: Any) -> Any:
        for each in listeners:
            each(*arguments, **options)
        return stock(*arguments, **options)

    setattr(owner, name, overheard)
    try:
        yield
    finally:
        listeners.clear()  # A module may have kept the function under a name of its own.
        if getattr(owner, name) is overheard:
            setattr(owner, name, stock)
        for module in list(sys.modules.values()):
            names = vars(module) if type(module) is ModuleType else {}
            for key in [key for key, value in names.items() if value is overheard]:
                names[key] = stock


def preload(
    modules: list[str], then: Callable[[], None] | None = None, extending: Collection[str] = ()
) -> dict[str, Package]:
    """Gives the top-level packages that were not loaded before, and what those of `extending` have gained.

    `then` may import more of their modules.
    """
    before, recorder = set(sys.modules), _Recorder()
    with ExitStack() as stack:
        stack.enter_context(_overheard(builtins, "__import__", recorder.module))
        stack.enter_context(_overheard(type(os.environ), "__getitem__", recorder.variable))
        stack.enter_context(_overheard(type(os.environ), "__iter__", recorder.scan))
        stack.enter_context(_overheard(os, "stat", recorder.file))
        stack.enter_context(_overheard(builtins, "open", recorder.file))
        for module in modules:
            importlib.import_module(module)
    for package in recorder.scanners:
        package.variables.difference_update(os.environ)
    if then is not None:
        then()
    for module in sys.modules.keys() - before:
        recorder.packages[_top(module)].modules.append(module)
    older = before.difference(extending)
    return {name: each for name, each in recorder.packages.items() if each.modules and name not in older}
