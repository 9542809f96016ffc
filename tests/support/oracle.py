"""Runs the same cells on the stock kernel and in the sandbox, and compares the values and the files.

Each side has a folder of its own, and a kernel for each notebook that is named. After every cell, the tree that
a cell sees must be the stock kernel's. What the user's folder must hold depends on the mode:

- `PENDING`, with no grant: what it held before, until `apply` makes it the stock kernel's.
- `GRANTED`: what the stock kernel's folder holds.
"""

import ast
import errno
import inspect
import re
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import trees
from support.isolation import isolated
from support.kernels import STOCK, Kernels, cellwall, wait_until

PENDING, GRANTED = MODES = ("pending", "granted")
FIRST, SECOND = "first", "second"

_MIRROR = "sandbox-outputs"
_ABSENT = {"error": errno.ENOENT}
_LOAD_TREES = f"exec({inspect.getsource(trees)!r}, _trees := {{}})"


class Difference(AssertionError):
    """The sandbox gave something other than the stock kernel did."""


@dataclass(frozen=True)
class Raised:
    name: str
    errno: int | None = None


def _outcome(result):
    """A cell's value as it is shown, or what it raised."""
    if result.status != "ok":
        number = re.match(r"\[Errno (\d+)\]", result.content.get("evalue", ""))
        return Raised(result.content.get("ename", result.status), number and int(number[1]))
    return "".join(each["data"]["text/plain"] for each in result.of("execute_result")) or "None"


def _said(result):
    return "\n".join(filter(None, (result.traceback, result.stderr, result.shown)))


class _Side:
    """A folder, and its notebooks' kernels. Every new interpreter first runs the prelude."""

    def __init__(self, kernels, folder, prelude):
        self.kernels, self.folder, self.prelude = kernels, folder, f"{_LOAD_TREES}\n{prelude}"
        self.running = {}

    def kernel(self, notebook):
        if notebook not in self.running:
            self.running[notebook] = self.start(notebook)
            self.running[notebook].ok(self.prelude)
        return self.running[notebook]

    def restart(self, notebook, **options):
        self.kernel(notebook).restart(**options)
        self.kernel(notebook).ok(self.prelude)

    def shut_down(self, notebook):
        self.running.pop(notebook).shut_down()


class _Stock(_Side):
    """Does by hand what the sandbox has commands for."""

    def __init__(self, kernels, folder, prelude, python, offline):
        super().__init__(kernels, folder, prelude)
        self.python, self.offline = python, offline

    def scratch(self):
        # Not tmp_path, which is too long for a socket's address.
        return Path(self.kernels.enter_context(tempfile.TemporaryDirectory(prefix="cw-")))

    def start(self, notebook):
        wrapper, manager = [], {}
        if self.python:
            # The kernelspec's command begins with the word `python`.
            wrapper = ["bash", "-c", 'shift; exec "$0" "$@"', self.python]
        if self.offline:
            # Its parent is process 1 there, from which ipykernel would conclude that it is an orphan.
            wrapper = isolated(["env", "-u", "JPY_PARENT_PID", *wrapper])
            manager = {"transport": "ipc", "ip": str(self.scratch() / "kernel")}
        return self.kernels.start(
            STOCK, notebook=f"{notebook}.ipynb", folder=self.folder, wrapper=wrapper or None, manager=manager
        )

    def crash(self, notebook, code):
        (kernel := self.kernel(notebook)).submit(code)
        wait_until(lambda: not kernel.manager.is_alive())
        self.restart(notebook, now=True)

    def hibernate(self, notebook):
        pass

    def mark(self, notebook, within):
        return shutil.copytree(self.folder / within, self.scratch() / "copy", symlinks=True)

    def undo(self, notebook, within, mark, cells):
        # The folder itself stays, since it may be a kernel's working directory.
        for path in (self.folder / within).iterdir():
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        shutil.copytree(mark, self.folder / within, symlinks=True, dirs_exist_ok=True)


class _Sandboxed(_Side):
    def __init__(self, kernels, folder, prelude, profile):
        super().__init__(kernels, folder, prelude)
        self.profile = profile

    def start(self, notebook):
        return self.kernels.start(notebook=f"{notebook}.ipynb", folder=self.folder, **self.profile)

    def crash(self, notebook, code):
        result = self.kernel(notebook).run(code, stop_on_error=False)
        assert result.code == "sandbox_died", _said(result)
        self.kernel(notebook).ok(self.prelude)

    def hibernate(self, notebook):
        self.kernel(notebook).ok("%hibernate")

    def mark(self, notebook, within):
        # This cell makes the step hold what the host and other notebooks have done since the last one.
        self.kernel(notebook).ok("pass")
        self.kernel(notebook).control("steps", settled=True)

    def undo(self, notebook, within, mark, cells):
        self.kernel(notebook).ok(f"%undo {cells}")


class Oracle(ExitStack):
    """Every method compares as it goes, and raises `Difference`.

    `prelude` is run in each new interpreter. `python` and `profile` are the sandbox's settings, and the stock
    kernel has that Python too. With `offline` it has a network of its own. With `control`, a stock kernel takes
    the sandbox's place.

    Libraries put random names and bytes in their files. For them, give `random_names`, a pattern for the parts of
    names that may differ; the bytes are then not compared with the stock kernel's.
    """

    def __init__(
        self,
        root,
        mode,
        *,
        prelude="",
        python=None,
        offline=False,
        control=False,
        random_names=None,
        **profile,
    ):
        super().__init__()
        self.mode, self.random_names = mode, random_names
        # Only this subfolder is compared after a cell, so that many trials can share the kernels.
        self.within = "."
        self.stock_folder, self.users_folder = root / "stock", root / "project"
        for folder in (self.stock_folder, self.users_folder):
            folder.mkdir(parents=True)
        kernels = self.enter_context(Kernels(root))
        usual = {"preload": []} | ({"writable": ["**"]} if mode == GRANTED else {})
        usual |= {"python": python} if python else {}
        self.stock = _Stock(kernels, self.stock_folder, prelude, python, offline)
        self.subject = (
            _Stock(kernels, self.users_folder, prelude, python, offline)
            if control
            else _Sandboxed(kernels, self.users_folder, prelude, usual | profile)
        )
        self._sides = (self.stock, self.subject)
        self._cells = 0
        self._untouched = self._exactly(".")

    def run(self, code, notebook=FIRST):
        """Gives the cell's value, which must be a literal, or a `Raised`."""
        return self._run(code, notebook)[0]

    def ok(self, code, notebook=FIRST):
        """As `run`, for a cell that must not fail on both sides alike."""
        value, result = self._run(code, notebook)
        assert not isinstance(value, Raised), result.traceback
        return value

    def edit(self, change):
        """Call `change` with each side's folder, as the user's own work on the host."""
        self._check_users_folder(self.within)
        for folder in (self.stock_folder, self.users_folder):
            change(folder)
        self._untouched = {
            name: entry for name, entry in self._untouched.items() if not _is_within(name, self.within)
        } | self._exactly(self.within)

    def restart(self, notebook=FIRST):
        for side in self._sides:
            side.restart(notebook)
        self.check(notebook)

    def shut_down(self, notebook=FIRST):
        """The notebook's next cell gets a new kernel."""
        for side in self._sides:
            side.shut_down(notebook)
        self._check_users_folder(self.within)

    def hibernate(self, notebook=FIRST):
        for side in self._sides:
            side.hibernate(notebook)
        self.check(notebook)

    def crash(self, code="", notebook=FIRST):
        """Run `code`, and end the interpreter in the same cell."""
        for side in self._sides:
            side.crash(notebook, f"try:\n    exec({code!r})\nfinally:\n    __import__('os')._exit(1)")
        self.check(notebook)

    @contextmanager
    def undone(self, notebook=FIRST):
        """Take back the cells that the block runs, all in `notebook`. The stock side gets back only its files."""
        marks, before = [side.mark(notebook, self.within) for side in self._sides], self._cells
        yield
        for side, mark in zip(self._sides, marks, strict=True):
            side.undo(notebook, self.within, mark, self._cells - before)
        self.check(notebook)

    def apply(self):
        """Apply what is pending, if anything may be. The user's whole folder must then be the stock kernel's."""
        self._check_users_folder(".")
        if self.mode == PENDING:
            cellwall("changes", "apply", "--all", cwd=self.users_folder)
            self._compare("the user's folder, once the changes are applied", self._users("."), ".")
            self._untouched = self._exactly(".")

    def check(self, notebook=FIRST):
        # The user's folder comes first, or the cell below could bring what the last one should have.
        self._check_users_folder(self.within)
        seen = self.seen(notebook, contents=not self.random_names)
        self._compare(f"what a cell of the {notebook} notebook sees", seen, self.within)

    def seen(self, notebook=FIRST, contents=True):
        """The tree as a cell in the sandbox sees it."""
        self._cells += 1
        text = self.subject.kernel(notebook).value(f"repr(_trees['tree']({self.within!r}, {contents}))")
        return _below(self.within, ast.literal_eval(text))

    def _run(self, code, notebook):
        kernels = [side.kernel(notebook) for side in self._sides]
        requests = [kernel.submit(code, stop_on_error=False) for kernel in kernels]
        expected, got = (kernel.finish(each) for kernel, each in zip(kernels, requests, strict=True))
        self._cells += 1
        outcome = _outcome(expected)
        if _outcome(got) != outcome:
            raise Difference(
                f"The cell's value differs.\n{code}\n  stock: {outcome}\n  here:  {_outcome(got)}\n"
                f"{_said(expected)}\n{_said(got)}"
            )
        try:
            self.check(notebook)
        except Difference as difference:
            raise Difference(f"{difference}\nAfter the cell:\n{code}\n{_said(got)}") from None
        return outcome if isinstance(outcome, Raised) else ast.literal_eval(outcome), expected

    def _users(self, within, **options):
        options = {"contents": not self.random_names} | options
        found = _below(within, trees.tree(self.users_folder / within, **options))
        return {name: entry for name, entry in found.items() if not _is_within(name, _MIRROR)}

    def _exactly(self, within):
        return self._users(within, contents=True, every_time=True)

    def _check_users_folder(self, within):
        if self.mode == GRANTED:
            self._compare("the user's folder", self._users(within), within)
        else:
            before = {name: entry for name, entry in self._untouched.items() if _is_within(name, within)}
            assert_same("the user's folder, with no grant", before, self._exactly(within), "before")

    def _compare(self, what, got, within):
        expected = _below(within, trees.tree(self.stock_folder / within, not self.random_names))
        assert_same(what, self._masked(expected), self._masked(got))

    def _masked(self, found):
        if not self.random_names:
            return found
        alike = {}
        for name, entry in found.items():
            alike.setdefault(re.sub(self.random_names, "*", name), []).append(entry)
        return {name: sorted(entries, key=repr) for name, entries in alike.items()}


def assert_same(what, expected, got, source="stock"):
    names = sorted(name for name in expected.keys() | got.keys() if expected.get(name) != got.get(name))
    if names:
        lines = [
            f"{name}\n  {source}: {expected.get(name, 'absent')}\n  here:  {got.get(name, 'absent')}"
            for name in names[:20]
        ]
        raise Difference("\n".join([f"Paths that differ in {what}: {len(names)}.", *lines]))


def _is_within(name, folder):
    return folder == "." or f"{name}/".startswith(f"{folder}/")


def _below(within, found):
    """With paths from the notebook's folder, whose own mode is not the cells' doing."""
    if within == ".":
        return {name: entry for name, entry in found.items() if name or "error" in entry}
    return {
        f"{within}/{name}".rstrip("/"): entry for name, entry in found.items() if name or entry != _ABSENT
    }
