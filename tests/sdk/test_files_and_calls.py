"""Files, shell commands, artifacts and the caller's own functions."""

import datetime
import io
import math
import os
import threading
import xml.dom.minidom
from os import environ
from pathlib import Path

import pytest

from cellwall import CellError

SCALE = 10


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def scaled(values, *, offset=1):
    return {"total": sum(math.sqrt(each) * SCALE for each in values) + offset, "f": factorial(4)}


def test_files_go_in_and_out(sandbox, refused):
    files, data = sandbox.files, os.urandom(9_000_000)
    files.write("deep/é.bin", io.BytesIO(data))
    files.write(Path("a.txt"), (each for each in ["é", b"\r\n"]))
    files.write("empty", "")
    assert (
        files.read("deep/é.bin", "bytes") == b"".join(files.read("/workspace/deep/é.bin", "stream")) == data
    )
    assert (files.read("a.txt"), files.read("empty")) == ("é\r\n", "")
    files.make_dir("x/y")
    files.rename("a.txt", "x/b.txt")
    assert [(each.path, each.type) for each in files.list("x")] == [("x/b.txt", "file"), ("x/y", "dir")]
    files.remove("x")
    assert not files.exists("x/b.txt") and files.exists("empty")
    with refused("file_not_found", "gone"):
        files.read("gone", "stream")
    with refused("invalid_argument", "format='bytes'"):
        files.read("deep/é.bin")
    with refused("invalid_argument", "open it"):
        files.write("copy", Path("host.csv"))


def test_commands_give_their_status_and_stop_at_their_timeout(sandbox, refused):
    done = sandbox.commands.run("echo out; echo err >&2; echo 1 > made.txt; exit 3")
    assert (done.stdout, done.stderr, done.exit_code, done.artifacts[0].read()) == (
        "out\n",
        "err\n",
        3,
        b"1\n",
    )
    with refused("cell_timeout"):
        sandbox.commands.run("sleep 600", timeout=0.3)
    assert sandbox.commands.run("pwd; pgrep sleep", cwd="/tmp").stdout == "/tmp\n"


def test_a_name_that_the_sandbox_chose_replaces_nothing(sandbox, folder, refused):
    hidden, plain = sorted(
        sandbox.commands.run("echo new | tee .bashrc notes.txt").artifacts, key=lambda each: each.path
    )
    (folder / "notes.txt").write_text("mine")
    with refused("invalid_argument", "a file of yours"):
        plain.save(folder)
    with refused("invalid_argument", "hidden"):
        hidden.save(folder)
    assert plain.save("new/") == Path("new/notes.txt") and (folder / "notes.txt").read_text() == "mine"
    assert plain.save(folder / "notes.txt").read_text() == "new\n"


def test_call_runs_functions_with_their_globals_closures_and_arguments(sandbox):
    step = 3

    async def later(day):
        import numpy

        return [day.isoformat(), numpy.int64(step)]

    assert sandbox.call(scaled, {4, 9}, offset=2) == {"total": 52.0, "f": 24}
    assert sandbox.call(later, datetime.date(2020, 1, 2)) == ["2020-01-02", 3]
    assert sandbox.call(lambda: (os.getcwd(), None)) == ["/workspace", None]
    assert sandbox.call(lambda: xml.dom.minidom.parseString("<a/>").firstChild.tagName) == "a"
    assert sandbox.call(sorted, "ba") == ["a", "b"]


def test_only_json_comes_back_from_a_call(sandbox, refused):
    with pytest.raises(CellError, match="a set is not JSON"):
        sandbox.call(lambda: {1})
    with pytest.raises(CellError, match="ZeroDivisionError"):
        sandbox.call(lambda: 1 / 0)
    with refused("invalid_argument", "cannot be sent"):
        sandbox.call(len, threading.Lock())
    with refused("invalid_argument", "cannot be sent"):
        sandbox.call(lambda: dict(environ))
    with refused("cell_timeout"):
        sandbox.call(lambda: __import__("time").sleep(600), timeout=0.3)
    with refused("quota_exceeded", "million values"):
        sandbox.call(lambda: [0] * 1_100_000)
