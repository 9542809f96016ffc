"""Files, shell commands, artifacts and the caller's own functions."""

import datetime
import importlib
import io
import math
import os
import subprocess
import sys
import threading
import xml.dom.minidom
from os import environ
from pathlib import Path

import cloudpickle
import pytest

from cellwall import CellError, Sandbox
from support.environments import make_environment

SCALE = 10
OWN_MODULE = """
import threading

RATE, lock = 3, threading.Lock()

class Order:
    pass

def tripled(number: Order) -> Order:
    return RATE * number

tripled.guard = lock

def replace_lock():
    global lock
    lock = None
    return "replaced"
"""
SCRIPT = """
import dataclasses, enum, sys
from cellwall import Sandbox

class Unit(enum.Enum):
    METRE = "m"

@dataclasses.dataclass
class Length:
    size: int
    unit: Unit

    def __str__(self):
        return f"{self.size} {self.unit.value}"

print(Sandbox.connect(sys.argv[1]).call(lambda one: [str(one), isinstance(one, Length)], Length(2, Unit.METRE)))
"""


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def scaled(values, *, offset=1):
    return {"total": sum(math.sqrt(each) * SCALE for each in values) + offset, "f": factorial(4)}


@pytest.mark.remote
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


@pytest.mark.remote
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


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    """One that the host can import and the sandbox cannot."""
    (tmp_path / "pricing.py").write_text(OWN_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("pricing")
    del sys.modules["pricing"]


def test_a_function_of_the_callers_module_goes_with_only_what_it_reads(sandbox, own_module):
    assert sandbox.call(own_module.tripled, 2) == 6
    assert sandbox.call(own_module.replace_lock) == "replaced"
    with pytest.raises(CellError) as caught:
        sandbox.call(own_module.tripled, None)
    assert "pricing.py" in str(caught.value.error.traceback)


def test_modules_and_their_classes_go_by_name(sandbox, own_module):
    for value in (own_module, own_module.Order()):
        with pytest.raises(CellError, match="needs the module 'pricing'"):
            sandbox.call(bool, value)
    sandbox.files.write("pricing.py", "RATE = 4")
    sandbox.run_code("import importlib; importlib.invalidate_caches()")
    assert sandbox.call(lambda: own_module.RATE) == 4


def test_the_classes_of_a_script_go_by_value(sandbox):
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, sandbox.sandbox_id], text=True)
    assert printed == "['2 m', True]\n"


def test_inner_classes_and_functions_find_their_globals_and_submodules(sandbox):
    def nested():
        class Settings:
            scale = SCALE

        def tag(text):
            return xml.dom.minidom.parseString(text).firstChild.tagName

        return [Settings.scale, tag("<a/>")]

    assert sandbox.call(nested) == [10, "a"]


def test_an_open_file_is_not_sent(sandbox, refused):
    with open(__file__) as file, refused("invalid_argument", "an open file"):
        sandbox.call(lambda: file.read())


def test_a_call_neither_follows_nor_changes_the_callers_cloudpickle(sandbox, own_module):
    assert sandbox.call(own_module.tripled, 1) == 3
    assert cloudpickle.list_registry_pickle_by_value() == set()
    cloudpickle.register_pickle_by_value(own_module)
    try:
        with pytest.raises(CellError, match="needs the module 'pricing'"):
            sandbox.call(bool, own_module.Order())
        assert cloudpickle.list_registry_pickle_by_value() == {"pricing"}
    finally:
        cloudpickle.unregister_pickle_by_value(own_module)


@pytest.mark.thorough
def test_a_call_needs_no_cloudpickle_in_the_sandbox_and_leaves_the_users_alone(tmp_path):
    with Sandbox.create(python=make_environment(tmp_path / "venv").python, preload=[]) as sandbox:
        assert sandbox.call(factorial, 3) == 6
        assert sandbox.run_code("import cloudpickle").error.name == "ModuleNotFoundError"
        sandbox.files.write("cloudpickle.py", "whose = 'mine'")
        sandbox.run_code(
            "import importlib; importlib.invalidate_caches(); import cloudpickle"
        ).raise_for_error()
        assert sandbox.call(lambda: __import__("cloudpickle").whose) == "mine"
