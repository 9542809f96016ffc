"""git, the compiler, libraries that wheels assume, and the host's other programs."""

import os
import shutil
import subprocess

import pytest

from cellwall import SandboxError
from support.kernels import STOCK
from support.projects import asked, click, open_page, write

CELLS = [
    "%load_ext cython",
    "%%cython\ncimport numpy\ndef total(double[:] values):\n    return sum(values[n] for n in range(values.shape[0]))",
    "import numpy; total(numpy.arange(5.0))",
    """import cffi
builder = cffi.FFI(); builder.cdef("double root(double);")
builder.set_source("_roots", "#include <math.h>\\ndouble root(double x) { return sqrt(x); }", libraries=["m"])
builder.compile()
import _roots; _roots.lib.root(2)""",
    "!python setup.py -q build_ext --inplace\nimport importlib; importlib.invalidate_caches(); import joined; joined.WORD",
    "version = !$(uname -m)-linux-gnu-g++ -dumpversion\nversion  # The name by which Debian's Python calls it.",
    "import ctypes; [ctypes.CDLL(each)._name for each in ('libutil.so.1', 'libgomp.so.1', 'libGL.so.1')]",
]
EXTENSION = {
    "setup.py": """import numpy, setuptools
module = setuptools.Extension("joined", ["joined.cpp"], include_dirs=[numpy.get_include()])
setuptools.setup(name="joined", ext_modules=[module], py_modules=[])""",
    "joined.cpp": """#include <Python.h>
#include <numpy/ndarraytypes.h>
#include <string>
static PyModuleDef described = {PyModuleDef_HEAD_INIT, "joined", NULL, -1};
PyMODINIT_FUNC PyInit_joined() {
    PyObject *module = PyModule_Create(&described);
    PyModule_AddStringConstant(module, "WORD", (std::string("size ") + std::to_string(sizeof(npy_intp))).c_str());
    return module;
}""",
}


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """On PATH: a script with a file of its own and an interpreter that no image has, and a broken one."""
    script = '#!/usr/bin/env node\nconsole.log(require("../lib/word.js"), process.argv[2])'
    write(top := tmp_path / "opt", {"bin/greet": script, "lib/word.js": "module.exports = 'hello'"})
    write(top, {"bin/broken": '#!/bin/sh\nexec /nowhere/else "$@"', "notes.txt": "private"})
    for each in (top / "bin").iterdir():
        each.chmod(0o755)
    monkeypatch.setenv("PATH", f"{top}/bin:{os.environ['PATH']}")
    return top


@pytest.mark.gvisor_only
def test_cython_cffi_and_setuptools_compile_as_on_the_stock_kernel(kernels, tmp_path):
    found = []
    for name, options in (
        ("stock", {"name": STOCK, "environ": {"XDG_CACHE_HOME": str(tmp_path)}}),
        ("ours", {}),
    ):
        write(tmp_path / name, EXTENSION)
        kernel = kernels.start(folder=tmp_path / name, **options)
        found.append(
            [each["data"]["text/plain"] for cell in CELLS for each in kernel.ok(cell).of("execute_result")]
        )
    assert found[0] == found[1] and found[0][:3] == ["10.0", "1.4142135623730951", "'size 8'"]


def test_git_is_always_there_and_asks_for_the_history(kernels, project):
    script = (
        "git init -q; git add .; git -c user.name=A -c user.email=a@a.test commit -qm a; git rev-parse HEAD"
    )
    head = subprocess.run(script, shell=True, cwd=project, capture_output=True, text=True).stdout
    kernel = open_page(kernels.start(share="project"))
    running = kernel.submit(
        "import subprocess; subprocess.check_output(['git', 'rev-parse', 'HEAD'], text=True)"
    )
    assert click(kernel) == ("read", f"{project}/.git")
    assert kernel.finish(running).value == head


@pytest.mark.microvm
def test_a_program_of_the_hosts_is_asked_for_and_comes_with_variables_kept(kernels, programs):
    kernel = open_page(kernels.start(steps=5))
    assert kernel.value(
        "import shutil; x = 1; bool(shutil.which('npm')), shutil.which('no-such'), shutil.which('sudo')"
    ) == (True, None, None)
    running = kernel.submit("said = !npm --version\nx, said")
    assert click(kernel) == ("tool", "npm")
    version = subprocess.run(["npm", "--version"], capture_output=True, text=True).stdout.split()
    assert kernel.finish(running).value == (1, version)
    assert kernel.value("%hibernate\nsaid = !npm --version\nsaid") == version
    running = kernel.submit("!broken")
    click(kernel, "no")
    assert "cellwall allow tool broken" in kernel.finish(running).stdout


def test_with_nobody_there_the_cell_fails_and_a_grant_by_name_serves_the_next_kernel(kernels, programs):
    kernel = kernels.start()
    refused = kernel.run("import os; os.system('greet you')")
    assert (refused.code, asked(refused)) == ("not_allowed", [("tool", "greet")])
    assert kernels.start(ask=False).value("import shutil; [shutil.which('greet')]") == [None]
    kernel.control("grant", kind="tool", subject="greet", remember=True)
    later = kernels.start(ask=False, notebook="later.ipynb")
    assert later.ok("!greet you").stdout.split() == ["hello", "you"]
    assert "private" not in later.ok(f"!cat {programs}/notes.txt /opt/sealed{programs}/notes.txt").stdout


@pytest.mark.thorough
def test_tools_are_sealed_with_all_that_they_need(kernels):
    names = [each for each in ("gcc", "npm", "java") if shutil.which(each)]
    kernel = kernels.start(tools=names, ask=False)
    for name in names:
        there = subprocess.run([name, "--version"], capture_output=True, text=True).stdout
        assert kernel.ok(f"!{name} --version").stdout.split() == there.split()


@pytest.mark.gvisor_only
def test_a_tool_that_cannot_work_is_refused_when_it_is_sealed(kernels, programs, environment):
    with pytest.raises(SandboxError, match=r"'broken' does not work in the sandbox.*/nowhere/else"):
        kernels.start(python=environment.python, tools=["greet", "broken"])
