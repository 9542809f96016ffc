"""What random sequences do to files. Kernels are sent this module's text, and the host calls it for its edits."""

import contextlib
import errno
import os
import shutil


class Files:
    """Paths are relative to `folder`. Files that are left open have numbers."""

    def __init__(self, folder):
        self.folder, self.held = folder, {}

    def do(self, *operations):
        """Each operation's value, or the type and number of its error."""
        outcomes = []
        for name, *arguments in operations:
            try:
                outcomes.append(getattr(self, name)(*arguments))
            except OSError as error:
                outcomes.append((type(error).__name__, error.errno))
        return outcomes

    def at(self, path):
        return os.path.join(self.folder, path)

    def write(self, path, text, times=1, mode="wb"):
        with open(self.at(path), mode) as file:
            file.write(text.encode() * times)

    def append(self, path, text):
        self.write(path, text, mode="ab")

    def overwrite(self, path, offset, text):
        with open(self.at(path), "r+b") as file:
            file.seek(offset)
            file.write(text.encode())

    def save(self, path, text):
        """As editors do: a new file takes the name."""
        draft = os.path.join(os.path.dirname(path), "draft.tmp")
        self.write(draft, text)
        self.rename(draft, path)

    def read(self, path):
        with open(self.at(path), "rb") as file:
            return file.read(40)

    def list(self, path):
        return sorted(os.listdir(self.at(path)))

    def truncate(self, path, size):
        # File systems disagree on whether the time changes when the size does not.
        if os.path.isdir(self.at(path)) or os.path.getsize(self.at(path)) != size:
            os.truncate(self.at(path), size)

    def delete(self, path):
        os.unlink(self.at(path))

    def rename(self, path, to):
        if path.startswith(
            f"{to}/"
        ):  # Both refuse it, but for a file gVisor says EISDIR and Linux ENOTEMPTY.
            with contextlib.suppress(IsADirectoryError):
                return os.rename(self.at(path), self.at(to))
            raise OSError(errno.ENOTEMPTY, "")
        return os.rename(self.at(path), self.at(to))

    def mkdir(self, path):
        os.mkdir(self.at(path))

    def rmdir(self, path):
        os.rmdir(self.at(path))

    def rmtree(self, path):
        shutil.rmtree(self.at(path))

    def remake(self, path):
        self.rmtree(path)
        self.mkdir(path)

    def link(self, path, target):
        os.symlink(target, self.at(path))

    def chmod(self, path, mode):
        os.chmod(self.at(path), int(mode, 8))

    def set_time(self, path, nanoseconds):
        os.utime(self.at(path), ns=(nanoseconds, nanoseconds))

    def hold(self, path, number, mode, text):
        self.held[number] = open(self.at(path), mode, buffering=0)  # noqa: SIM115
        if mode != "rb":
            self.write_held(number, text)

    def write_held(self, number, text):
        return self.held[number].write(text.encode())

    def read_held(self, number):
        descriptor = self.held[number].fileno()
        return os.fstat(descriptor).st_size, os.pread(descriptor, 40, 0)

    def close(self, number):
        self.held.pop(number).close()

    def close_all(self):
        while self.held:
            self.held.popitem()[1].close()
