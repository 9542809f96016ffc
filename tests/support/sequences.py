"""Random sequences of file operations, and what plays them through the oracle.

A sequence depends only on its seed and the mode. It is made by trying each operation in a folder of its own, and
stays within what must equal the stock kernel:

- Names are those of data files, no file is executable, and the owner may always read, write and search.
- Links stay inside the folder, and never lead to a link.
- With no grant, the host edits nothing in, above or below a path that has a pending change.
- A file that a kernel holds open is changed by that kernel alone.
- No file is open during a restart, a crash, an undo or an application.
"""

import inspect
import os
import random
import shutil
import tempfile
from pathlib import Path

from support import file_operations
from support.file_operations import Files
from support.oracle import FIRST, PENDING, SECOND, Oracle

HOST = "host"
PRELUDE = inspect.getsource(file_operations)

# Each of these costs as much as several plain sequences, so of every _PERIOD seeds only these have them.
_PERIOD = 40
_SLOW_STEPS = {1: ("restart", "hibernate"), 2: ("crash", "undo"), 3: ("apply", "shut_down")}
# So does starting the command that applies changes.
_SEQUENCES_PER_APPLICATION = 10

# Few names, so that operations meet. Some are for files and folders alike, so that one replaces the other.
_FILES = ("a.csv", "b.txt", "c.npy", "table.parquet")
_FOLDERS = ("data", "runs", "table.parquet")
_LINKS = ("latest.csv", "best.parquet")
_WEIGHTS = {
    **{"write": 6, "append": 4, "overwrite": 2, "save": 2, "truncate": 2, "read": 1, "list": 1},
    **{"delete": 4, "rename": 8, "mkdir": 3, "rmdir": 1, "rmtree": 1, "remake": 2},
    **{"link": 3, "chmod": 2, "set_time": 2, "hold": 4},
}
_READS = ("read", "list")
_FOLLOW_LINKS = ("write", "append", "overwrite", "truncate", "chmod", "set_time", "hold")


class _Author:
    def __init__(self, seed, mode, folder):
        self.random, self.mode, self.folder = random.Random(seed), mode, folder
        self.files = {who: Files(folder) for who in (HOST, FIRST, SECOND)}
        self.pending, self.count = set(), 0

    def steps(self, slow):
        steps = [("edit", HOST, self.operations(HOST, 8, ("mkdir", "write", "write", "set_time", "link")))]
        kinds = self.random.choices((FIRST, SECOND, HOST), (6, 2, 2), k=self.random.randint(3, 6))
        for kind in slow:
            kinds.insert(self.random.randint(1, len(kinds)), kind)
        for kind in (*kinds, FIRST):
            steps += self.step(kind)
        return [step for step in steps + self.closing(FIRST, SECOND) if step[2] != []]

    def step(self, kind):
        count = self.random.randint(1, 5)
        if kind in self.files:
            return [("edit" if kind == HOST else "cell", kind, self.operations(kind, count))]
        if kind == "hibernate":
            return [(kind, FIRST, None)]
        if kind == "crash":
            operations = [*self.operations(FIRST, count), ("close_all",)]
            self.files[FIRST].close_all()
            return [(kind, FIRST, operations)]
        if kind in ("restart", "shut_down"):
            return [*self.closing(FIRST), (kind, FIRST, None)]
        closing = self.closing(FIRST, SECOND)
        if kind == "apply":
            self.pending.clear()
            return [*closing, (kind, FIRST, None)]
        with tempfile.TemporaryDirectory() as scratch:
            kept = shutil.copytree(self.folder, Path(scratch, "kept"), symlinks=True)
            operations = self.operations(FIRST, count + 1, [each for each in _WEIGHTS if each != "hold"])
            shutil.rmtree(self.folder)
            shutil.copytree(kept, self.folder, symlinks=True)
        return [*closing, (kind, FIRST, operations)]

    def closing(self, *notebooks):
        steps = [("cell", each, [("close_all",)]) for each in notebooks if self.files[each].held]
        for each in notebooks:
            self.files[each].close_all()
        return steps

    def operations(self, who, count, names=None):
        chosen = []
        for _ in range(count * 6):
            (name,) = self.random.choices(names or list(_WEIGHTS), None if names else _WEIGHTS.values())
            if self.files[who].held and self.random.random() < 0.35:
                name = "use_held"
            operation = self.propose(who, name)
            if operation is None:
                continue
            changed = self.changed_by(*operation)
            if not self.may(who, operation, changed):
                continue
            (outcome,) = self.files[who].do(operation)
            if _is_error(outcome) and (who == HOST or self.random.random() < 0.6):
                continue
            if who != HOST and self.mode == PENDING:
                self.pending |= changed
            chosen.append(operation)
            if len(chosen) == count:
                break
        return chosen

    def propose(self, who, name):
        """Mostly an operation that will succeed."""
        choose, self.count = self.random.choice, self.count + 1
        text = f"{self.count:03}{choose('abcdef') * self.random.randint(0, 3)};"
        paths = sorted(self.paths())
        links = [each for each in paths if (self.folder / each).is_symlink()]
        folders = [each for each in paths if each not in links and (self.folder / each).is_dir()]
        files = [each for each in paths if each not in links and each not in folders]
        held = self.files[who].held

        def new(names):
            return os.path.join(
                choose(["", *(each for each in folders if each.count("/") < 2)]), choose(names)
            )

        def old(likely):
            return choose(likely) if likely and self.random.random() < 0.9 else new(_FILES + _FOLDERS)

        def any_file():
            if links and self.random.random() < 0.15:
                return choose(links) + choose(("", f"/{choose(_FILES)}"))
            return old(files) if self.random.random() < 0.5 else new(_FILES + _LINKS[:1])

        match name:
            case "write":
                return name, any_file(), text, choose((1, 1, 1, 1, 1, 1, 900, 30_000))
            case "append":
                return name, any_file(), text
            case "overwrite":
                return name, old(files), choose((0, 2, 50, 5000)), text
            case "save":
                path = choose((old(files), new(_FILES)))
                return None if path in folders else (name, path, text)
            case "truncate":
                return name, old(files), choose((0, 0, 2, 30, 5000))
            case "read" if who != HOST:
                return name, any_file()
            case "list" if who != HOST:
                return name, old(folders + links)
            case "delete":
                return name, old(files + links)
            case "rename":
                path = old(choose((files, files, folders, folders, links)) or files)
                return name, path, new(_LINKS if path in links else _FOLDERS if path in folders else _FILES)
            case "mkdir":
                return name, new(_FOLDERS)
            case "rmdir" | "rmtree" | "remake":
                return name, old(folders)
            case "link":
                path = new(_LINKS)
                plain = [each for each in files + folders if not set(each.split("/")) & set(_LINKS)]
                return name, path, os.path.relpath(f"/{old(plain)}", f"/{os.path.dirname(path)}")
            case "chmod":
                path = old(files + folders)
                return name, path, choose(("700", "750", "755") if path in folders else ("600", "640", "664"))
            case "set_time":
                return name, old(files), self.random.randrange(10**18, 14 * 10**17)
            case "hold" if who != HOST:
                return name, any_file(), self.count, choose(("rb", "r+b", "w+b", "a+b")), text
            case "use_held":
                number = choose(sorted(held))
                inode = os.fstat(held[number].fileno()).st_ino
                uses = [("read_held", number), ("close", number)]
                uses += [("write_held", number, text)] * 2 * held[number].writable()
                for path in (each for each in files if (self.folder / each).stat().st_ino == inode):
                    uses += [("delete", path), ("rename", path, new(_FILES)), ("save", path, text)]
                return choose(uses)
        return None

    def paths(self, below=""):
        for folder, folders, files in os.walk(self.folder / below):
            yield from (os.path.relpath(os.path.join(folder, each), self.folder) for each in folders + files)

    def changed_by(self, name, path, *arguments):
        """With both a link and what it leads to. An open file was counted when it was opened."""
        if name in _READS or not isinstance(path, str):
            return set()
        paths = {path}
        if name == "rename":
            paths.add(arguments[0])
        if name in _FOLLOW_LINKS:
            paths.add(os.path.relpath(os.path.realpath(self.folder / path), self.folder))
        return paths

    def holders(self, path):
        """Who has a file open at or below the path."""
        found = [self.folder / each for each in (path, *self.paths(path))]
        inodes = {each.lstat().st_ino for each in found if os.path.lexists(each)}
        return {
            who
            for who, files in self.files.items()
            if any(os.fstat(file.fileno()).st_ino in inodes for file in files.held.values())
        }

    def may(self, who, operation, changed):
        if any(self.holders(each) - {who} for each in changed):
            return False
        if who == HOST and any(_overlap(one, other) for one in changed for other in self.pending):
            return False
        name, path, *arguments = operation
        if name == "set_time":
            return not (self.folder / path).is_dir()
        if name == "chmod":
            return (self.folder / path).is_dir() == arguments[0].startswith("7")
        if name == "rename" and arguments[0].count("/") < path.count("/"):
            # A link that leads upwards could lead out of the folder from there.
            moved = [self.folder / each for each in (path, *self.paths(path))]
            return not any(each.is_symlink() and ".." in os.readlink(each) for each in moved)
        return True


def _is_error(outcome):
    return isinstance(outcome, tuple) and isinstance(outcome[0], str)


def _overlap(one, other):
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


def sequence(seed, mode):
    """Steps, each as (kind, who takes it, its operations)."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch).resolve() / "trial").mkdir()
        return _Author(seed, mode, folder).steps(_SLOW_STEPS.get(seed % _PERIOD, ()))


def _take(oracle, kind, who, operations):
    within = oracle.within
    # Each interpreter keeps one object, for the files that it holds open.
    code = f"files.folder = {within!r}; repr(files.do(*{operations!r}))"
    match kind:
        case "edit":
            oracle.edit(lambda folder: Files(folder / within).do(*operations))
        case "cell":
            oracle.ok(code, who)
        case "crash":
            oracle.crash(code, who)
        case "undo":
            with oracle.undone(who):
                oracle.ok(code, who)
        case "apply":
            oracle.apply()
        case _:
            getattr(oracle, kind)(who)


def _told(seed, steps):
    lines = (f"  {kind} ({who}): {operations or ''}" for kind, who, operations in steps)
    return "\n".join([f"Seed {seed}, which `--seed {seed} --rounds 1` runs alone:", *lines])


def play(root, mode, seeds, **options):
    """The sequences share the kernels, and each has a subfolder."""
    prelude, played = f"{PRELUDE}\nfiles = Files('.')", {}
    with Oracle(root, mode, prelude=prelude, steps=20, **options) as oracle:
        for seed in seeds:
            oracle.within = f"seed-{seed}"
            oracle.edit(lambda folder: (folder / oracle.within).mkdir())
            played[seed] = steps = sequence(seed, mode)
            for number, step in enumerate(steps, 1):
                try:
                    _take(oracle, *step)
                except Exception as error:
                    error.add_note(_told(seed, steps[:number]))
                    raise
            if len(played) == _SEQUENCES_PER_APPLICATION or seed == seeds[-1]:
                try:
                    oracle.apply()
                    oracle.check()
                except Exception as error:
                    named = [each for each in played if f"seed-{each}/" in str(error)]
                    for each in named or played:
                        error.add_note(_told(each, played[each]))
                    raise
                played.clear()
