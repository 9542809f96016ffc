"""One state folder and one sealed image for the whole run, and kernels that are always shut down."""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from cellwall.store.home import Home
from support.environments import make_environment
from support.kernels import Kernels
from support.runsc import copy_runsc

pytest_plugins = ["support.cgroups", "support.images", "support.microvm", "support.tiers"]

_RUNSC = pytest.StashKey()
_PR_GET_CHILD_SUBREAPER = 37

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--runsc", type=Path, help="Run the tests on this runsc, with the gvisor-bin beside it.")
    parser.addoption("--rounds", type=int, help="How many moves tests/lifecycle/test_long_day.py makes.")
    parser.addoption("--seed", type=int, default=1, help="Which moves it makes.")


def pytest_configure(config):
    if hasattr(config, "workerinput") or "CELLWALL_TEST_INNER" in os.environ:
        return
    scratch = Path(tempfile.mkdtemp(prefix="cellwall-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
    # CELLWALL_TEST_HOME keeps the image between runs.
    os.environ["CELLWALL_HOME"] = os.environ.get("CELLWALL_TEST_HOME") or str(scratch / "home")
    for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        os.environ[name] = str(scratch / name.lower())
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    os.environ.pop("JPY_SESSION_NAME", None)
    # No test may contact gVisor's server.
    os.environ["CELLWALL_RUNSC"] = "path" if config.option.runsc else "debian"
    os.environ["CELLWALL_RUNSC_URL"] = (scratch / "no-mirror").as_uri()
    is_unit = all("tests/unit/" in f"{Path(each.partition('::')[0]).absolute()}/" for each in config.args)
    if not is_unit and not config.option.collectonly and not config.option.help:
        if given := config.option.runsc:
            (scratch / "runsc").symlink_to(given.resolve())
            os.environ["PATH"] = f"{scratch}:{os.environ['PATH']}"
        done = subprocess.run(["cellwall", "setup"], capture_output=True, text=True)
        if done.returncode:
            raise pytest.UsageError(f"cellwall setup failed:\n{done.stderr}")
        config.stash[_RUNSC] = done.stdout.splitlines()[0]


def pytest_report_header(config):
    return config.stash.get(_RUNSC, [])


@pytest.fixture(autouse=True)
def _adopts_no_orphans():
    """A process that runs a backend adopts orphans for good. Here they would pile up as zombies."""
    yield
    libc, adopts = ctypes.CDLL(None), ctypes.c_int()
    assert libc.prctl(_PR_GET_CHILD_SUBREAPER, ctypes.byref(adopts)) == 0
    assert not adopts.value, "a backend ran in pytest's own process, in this test or an earlier one"


@pytest.fixture
def folder(tmp_path):
    """The notebook's folder."""
    (path := tmp_path / "project").mkdir()
    return path


@pytest.fixture
def kernels(folder, backend):
    """They preload nothing, which halves each start and save. `preload=None` gives the usual modules."""
    with Kernels(folder, {"preload": []} | backend) as started:
        yield started


@pytest.fixture
def kernel(kernels):
    return kernels.start()


@pytest.fixture
def policy(tmp_path, monkeypatch):
    """Call it with the keys of the user's `Policy`."""
    (config := tmp_path / "config").mkdir()
    monkeypatch.setenv("JUPYTER_CONFIG_DIR", str(config))
    return lambda **values: (config / "cellwall_config.json").write_text(json.dumps({"Policy": values}))


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    """A state folder that no other test uses, which borrows the shared images. Clean it up only `unshared`."""
    shared, home = Home.current(), Home(tmp_path / "state")
    (home.locks / "cleaned").touch()
    (home.locks / "store").symlink_to(shared.locks / "store")  # Keeps a clean-up there from a build here.
    for name in ("runtimes", "objects", "images", "environments", "prefixes", "templates", "roots", "disks"):
        (home.path / name).symlink_to(getattr(shared, name))
    monkeypatch.setenv("CELLWALL_HOME", str(home.path))
    yield home
    # A killed supervisor's keeper may still be at work there.
    shutil.rmtree(home.path, ignore_errors=True)


@pytest.fixture
def empty_home(tmp_path, monkeypatch):
    """A state folder as on a new machine, with a runsc on PATH."""
    programs = copy_runsc(tmp_path / "programs")
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.setenv("CELLWALL_HOME", str(tmp_path / "state"))
    yield Home.current()
    shutil.rmtree(tmp_path / "state", ignore_errors=True)


@pytest.fixture
def environment(tmp_path):
    """A small Python environment that the test may change."""
    return make_environment(tmp_path / "venv")
