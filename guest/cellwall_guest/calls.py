"""Runs a function or a script that the host's caller has sent. This runs in the kernel's process."""

import json
import linecache
import os
import pickle
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from importlib.util import MAGIC_NUMBER
from typing import Any

ANSWER = "returned"


def unpack(path: str) -> Callable[[], Any]:
    with open(path, "rb") as file:
        os.unlink(path)
        if file.read(len(MAGIC_NUMBER)) != MAGIC_NUMBER:
            version = ".".join(map(str, sys.version_info[:2]))
            raise RuntimeError(f"call needs the caller to run Python {version}, as the sandbox does")
        try:
            call: Callable[[], Any] = pickle.load(file)
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                f"the function needs the module {error.name!r}, which the sandbox does not have"
            ) from None
    return call


def _plain(value: Any) -> Any:
    if type(value).__module__ == "numpy":
        return value.tolist()
    raise TypeError(f"only JSON comes back from a call, and a {type(value).__name__} is not JSON")


def answer(value: object) -> None:
    from IPython.display import publish_display_data

    checked = json.loads(json.dumps(value, allow_nan=False, default=_plain))
    publish_display_data({"application/json": {ANSWER: checked}})


def _wait_for_threads(earlier: set[threading.Thread]) -> None:
    """As Python does at its exit. Pools of threads end theirs in the hooks, once their work is done."""
    for hook in reversed(getattr(threading, "_threading_atexits", ())):
        hook()
    while others := [each for each in threading.enumerate() if not (each.daemon or each in earlier)]:
        others[0].join()


def run_script(argv: list[str], source: str) -> None:
    """As `python script.py` would. A failure ends in SystemExit, with the status as a number."""
    name, namespace = argv[0], vars(sys.modules["__main__"])
    sys.argv[:], namespace["__file__"] = argv, os.path.abspath(name)
    # The script's own file may not be shared, and a traceback shows its lines.
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    status: object = 0
    earlier, is_stopped = set(threading.enumerate()), False
    try:
        exec(compile(source, name, "exec", dont_inherit=True), namespace)
    except SystemExit as leaving:
        status = leaving.code or 0
    except BaseException as error:
        traceback.print_exception(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))
        status = 1
        is_stopped = isinstance(error, KeyboardInterrupt)
    if not isinstance(status, int):
        print(status, file=sys.stderr)
        status = 1
    if not is_stopped:
        _wait_for_threads(earlier)
    if status:
        warnings.filterwarnings("ignore", "To exit: use")
        raise SystemExit(int(status))
