"""Brings a restored interpreter up to date. This runs in the kernel's process."""

import importlib
import os
import random
import resource
import sys
import time
import uuid
from contextlib import suppress
from typing import Any

from cellwall_guest.kernel import holding
from cellwall_guest.protocol import paths, sealed
from cellwall_guest.protocol.board import Board


def start_afresh(shell: Any, session: Any, env: dict[str, str], processes: int, open_files: int) -> None:
    """Make a clone of the template a kernel of its own."""
    _reseed()
    session.session = str(uuid.uuid4())
    sealed.link_old_paths()
    os.environ.update(env)
    time.tzset()
    resource.setrlimit(resource.RLIMIT_NPROC, (processes, processes))
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))
    os.chdir(paths.START)
    shell.starting_dir = paths.START
    history = shell.history_manager.dir_hist
    history[:] = [type(history[0])(paths.START)]
    importlib.invalidate_caches()


def follow_mounts(board: Board, shell: Any) -> None:
    """A working directory stays on the mount that it was entered on, even when another takes its place."""
    if folder := board.next_cwd:
        board.next_cwd = ""
        with suppress(OSError):
            os.chdir(folder)
            if shell.starting_dir == folder == paths.START:
                history = shell.history_manager.dir_hist
                shell.starting_dir, history[0] = os.getcwd(), type(history[0])(os.getcwd())
        holding.hold_marks()
        importlib.invalidate_caches()


def seed_generators(seed: bytes) -> None:
    """The global ones. The host chooses a first cell's seed, so that an undo can repeat that cell."""
    modules: dict[str, Any] = sys.modules
    # Python and NumPy have the same algorithm, and must not give the same numbers.
    source = random.Random(seed)
    random.seed(source.getrandbits(256))
    if "numpy.random" in modules:
        modules["numpy.random"].seed([source.getrandbits(32) for _ in range(8)])
    if "torch" in modules:
        modules["torch"].manual_seed(source.getrandbits(63))


def _reseed() -> None:
    seed_generators(os.urandom(32))
    modules: dict[str, Any] = sys.modules
    if "tempfile" in modules:
        # Its generator is reseeded only when the process id changes, and a clone keeps its id.
        modules["tempfile"]._name_sequence = None
    if "multiprocessing.process" in modules:
        modules["multiprocessing.process"].current_process().authkey = os.urandom(32)
