"""Stops `runsc restore` between making the sandbox and reading the snapshot, until that is whole.

runsc writes its pid file at just that point. Here it is a named pipe, which blocks until it has a reader.
"""

import os
from pathlib import Path
from typing import BinaryIO


class Hold:
    def __init__(self, folder: Path, snapshot: Path) -> None:
        self._pipe = folder / "pid"
        # Made only at the release. A runsc that did not wait would fail, and never read half a snapshot.
        self._link = folder / "snapshot"
        self._snapshot = snapshot

    def begin(self) -> list[str]:
        """Gives the arguments for `runsc restore`."""
        os.mkfifo(self._pipe, 0o600)
        return ["--pid-file", str(self._pipe), "--image-path", str(self._link)]

    def release(self) -> BinaryIO:
        """Keep what this gives open until runsc has ended, since it may not have come so far yet."""
        self._link.symlink_to(self._snapshot)
        return open(os.open(self._pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)
