"""Describes a tree of files. The oracle also sends this module's text to kernels, so it imports little."""

import hashlib
import os
import stat

# A time before this was set on purpose. Any later one is the clock's, and differs from run to run.
SET_BEFORE = 1_500_000_000 * 10**9


def tree(path, contents=True, every_time=False):
    """Each path at and below `path`, with what must be the same wherever the same code ran.

    Without `contents` no file is opened, since closing one drops all of the process's locks on it.
    """
    found = {}

    def describe(path, name):
        status = os.lstat(path)
        mode = oct(stat.S_IMODE(status.st_mode))
        if stat.S_ISLNK(status.st_mode):
            return {"link": os.readlink(path)}
        if stat.S_ISDIR(status.st_mode):
            # SQLite's index is shared memory, which it makes anew for itself on each side of the wall.
            for each in (each for each in os.listdir(path) if not each.endswith("-shm")):
                visit(os.path.join(path, each), f"{name}/{each}" if name else each)
            return {"folder": mode}
        if path.endswith("-wal") and not status.st_size:
            return None  # It comes and goes as a database is opened and closed.
        entry = {"file" if stat.S_ISREG(status.st_mode) else "special": mode}
        if every_time or status.st_mtime_ns < SET_BEFORE:
            entry["time"] = status.st_mtime_ns
        if contents and "file" in entry:
            with open(path, "rb") as file:
                data = file.read()
            entry["size"] = status.st_size
            entry["bytes"] = data if len(data) <= 60 else hashlib.sha256(data).hexdigest()
        return entry

    def visit(path, name):
        try:
            if entry := describe(path, name):
                found[name] = entry
        except OSError as error:
            found[name] = {"error": error.errno}

    visit(path, "")
    return found
