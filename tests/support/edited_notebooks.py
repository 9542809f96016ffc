"""A made-up notebook and its folder, both of which are edited at random between runs."""

import shutil
from contextlib import suppress

SET_UP = """
import glob, importlib, os, shutil, sqlite3, subprocess
from pathlib import Path
seen, held = [], {}
def note(work):
    try:
        seen.append(work())
    except (OSError, ImportError, sqlite3.Error) as error:
        seen.append(type(error).__name__)
def names(folder):
    return sorted(set(os.listdir(folder)) - {'__pycache__'})
def cached(name, text):
    if os.path.exists(name):
        return Path(name).read_text()
    return Path(name).write_text(text)
def insert(name, text):
    db = sqlite3.connect(name)
    db.execute('create table if not exists t(x)'); db.execute('insert into t values (?)', [text]); db.commit()
    rows = db.execute('select * from t').fetchall()
    db.close()
    return rows
"""
_INPUTS = ("a.txt", "data/a.csv", "data/b.csv", "data/raw/c.csv", "data/link")
_OUTPUTS = ("result.txt", "log.txt", "out/x.csv", "out/y.csv", "out/deep/z.csv")
_MODULES = {"helper": "helper.py", "tools.clean": "tools/clean.py", "late": "late.py"}
_READING = (
    "open({any!r}).read()",
    "os.path.exists({any!r})",
    "os.path.getsize({any!r})",
    "os.access({any!r}, os.X_OK)",
    "names({folder!r})",
    "sorted(glob.glob({folder!r} + '/**/*.csv', recursive=True))",
    "sorted((e.name, e.stat().st_size) for e in os.scandir('data') if e.is_file())",
    "importlib.import_module({module!r}).value",
    "subprocess.getoutput('cat {any} 2>/dev/null')",
    "held.setdefault({source!r}, open({source!r})).read(2)",
)
_WRITING = (
    "Path({out!r}).write_text({text!r} + str(len(str(seen))))",
    "os.makedirs('out/deep', exist_ok=True) or Path({out!r}).write_text({text!r})",
    "Path('out').mkdir(exist_ok=True) or shutil.copy({source!r}, {out!r})",
    "Path('draft').write_text({text!r}) and os.replace('draft', {out!r})",
    "Path({out!r}).write_text(Path({source!r}).read_text().upper())",
)
_BUILDING_ON = (
    "open({out!r}, 'a').write({text!r})",
    "subprocess.getoutput('echo {text} 2>/dev/null >> {out}')",
    "subprocess.getoutput('echo {text} 2>/dev/null > {out}')",
    "cached({out!r}, {text!r})",
    "os.remove({out!r})",
    "os.rename({out!r}, {other!r})",
    "os.mkdir('out')",
    "shutil.rmtree('out')",
    "os.chmod({out!r}, 0o755)",
    "insert('rows.db', {text!r})",
)


def _text(random):
    return random.choice(["1", "2", "3", "ab", "cd", "efg"])


class EditedNotebook:
    """With `edits_outputs`, the host also edits what cells write."""

    def __init__(self, random, folders, edits_outputs):
        self.random, self.folders = random, folders
        self.edited = (*_INPUTS, *_MODULES.values(), *(_OUTPUTS if edits_outputs else ()))
        for name in (*_INPUTS[:-1], "helper.py", "tools/clean.py"):
            self._on_host(self._writing(name))
        self.cells = [self._cell() for _ in range(4)]

    def _cell(self):
        random = self.random
        lines = []
        for _ in range(random.randint(1, 2)):
            line = random.choice(random.choices([_READING, _WRITING, _BUILDING_ON], [12, 6, 2])[0]).format(
                any=random.choice(_INPUTS + _OUTPUTS),
                source=random.choice(_INPUTS),
                out=random.choice(_OUTPUTS),
                other=random.choice(_OUTPUTS),
                folder=random.choice([".", "data", "data/raw", "out"]),
                module=random.choice(list(_MODULES)),
                text=_text(random),
            )
            lines.append(f"note(lambda: {line})")
        return "\n".join(lines + random.choices([[], ["print(seen[-1])"], ["1 / 0"]], [20, 10, 0.5])[0])

    def all_cells(self):
        return [SET_UP, *self.cells, "seen"]

    def _writing(self, name):
        text = f"value = {_text(self.random)!r}" if name.endswith(".py") else _text(self.random)

        def write(folder):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

        return write

    def _on_host(self, change):
        for folder in self.folders:
            with suppress(OSError):
                change(folder)

    def edit(self):
        """Gives words for what it did."""
        random, name = self.random, self.random.choice(self.edited)
        place = random.randrange(len(self.cells))
        kinds = {
            "cell": 6,
            "nothing": 2,
            "write": 6,
            "remove": 2,
            "mode": 1,
            "link": 1,
            "folder": 1,
            "order": 1,
        }
        match kind := random.choices(list(kinds), list(kinds.values()))[0]:
            case "cell":
                self.cells[place] = self._cell()
            case "order":
                self.cells.append(self.cells.pop(place))
            case "write":
                self._on_host(self._writing(name))
            case "remove":
                self._on_host(lambda folder: (folder / name).unlink())
            case "mode":
                mode = random.choice([0o644, 0o755])
                self._on_host(lambda folder: (folder / name).chmod(mode))
            case "link":
                target = random.choice(["a.csv", "b.csv"])
                self._on_host(lambda folder: (folder / "data/link").unlink(missing_ok=True))
                self._on_host(lambda folder: (folder / "data/link").symlink_to(target))
            case "folder":
                gone = random.choice(["data/raw", "tools", *(["out"] if "log.txt" in self.edited else [])])
                self._on_host(lambda folder: shutil.rmtree(folder / gone))
        return kind, place, name
