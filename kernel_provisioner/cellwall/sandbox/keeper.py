"""A run folder that is cleaned up even if this process is killed."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cellwall.backends.children import spawn
from cellwall.store.home import Home
from cellwall.store.running import RunFolder


@contextmanager
def kept_run_folder(home: Home) -> Iterator[RunFolder]:
    run = RunFolder(home)
    # A shell waits, at almost no cost in memory, for the pipe to close. It has a session of its own
    # because Jupyter kills a kernel's whole process group.
    reap = [sys.executable, "-P", "-m", "cellwall.store.running", str(run.path)]
    keeper = spawn(
        ["/bin/sh", "-c", 'read line; exec "$@"', "cellwall-keeper", *reap],
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with keeper:
        try:
            yield run
        finally:
            run.close()
            keeper.kill()
