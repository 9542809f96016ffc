"""Pythons of other versions and builds, as Jupyter's own and as `python=`."""

import subprocess
import sys

import pytest

from cellwall import SandboxError
from cellwall.sealing.probe import probe
from cellwall.store.home import Home
from support.environments import make_conda_environment, make_uv_environment
from support.standard_library import absent_from, names_in, names_used

_IMPORT_ALL_WITHOUT = """
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))
import cellwall
for module in pkgutil.walk_packages(cellwall.__path__, "cellwall."):
    if not module.name.startswith(("cellwall.backends.ray.", "cellwall.mcp_server.", "cellwall.integrations.")):
        importlib.import_module(module.name)
"""


def test_the_search_for_standard_names_finds_one_that_is_absent():
    source = "import os, zmq; from signal import SIGNONE as S; os.no_such_call(os.getpid(), zmq.POLLIN)"
    assert absent_from(sys.executable, names_in(source)) == ["os.no_such_call", "signal.SIGNONE"]
    assert "os.pipe2" in names_used()


def test_the_host_does_without_the_modules_that_builds_often_lack():
    optional = ["_lzma", "_bz2", "_curses", "_tkinter", "_uuid", "readline"]
    done = subprocess.run(
        [sys.executable, "-c", _IMPORT_ALL_WITHOUT, *optional], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("module", ["ctypes", "sqlite3"])
def test_a_python_without_a_module_that_the_guest_needs_is_refused(environment, module):
    (environment.packages / "lacking.pth").write_text(f"import sys; sys.modules['_{module}'] = None")
    with pytest.raises(SandboxError, match=f"was built without a working {module}"):
        probe(Home.current(), environment.python)


@pytest.mark.thorough
@pytest.mark.timeout(900)
@pytest.mark.parametrize("spec", ["python=3.11", "python>=3.15"])
def test_a_uv_environment_on_the_oldest_and_newest_python_serves_both_ways(
    spec, tmp_path, kernels, run_journey
):
    base = make_conda_environment(tmp_path / "base", spec)
    environment = make_uv_environment(tmp_path / "venv", "pandas", "matplotlib", python=base.python)
    assert absent_from(environment.python, names_used()) == []
    assert run_journey(environment) == "complete"
    kernel = kernels.start(python=environment.python, preload=None)
    kernel.ok("import sys; version = sys.version\n%hibernate")
    expected = subprocess.check_output([base.python, "-c", "import sys; print(sys.version)"], text=True)
    assert kernel.value("version") == expected.strip()
