"""Packages that must be built: sources on the index, paths, URLs and repositories. test_gate.py runs these."""

import os
import subprocess
import sys

import pytest

from support.projects import allow, asked, click, open_page, write
from support.small_world import digest
from support.wheels import make_source, make_wheel, source_files

# It links a library that no image has, and whose headers only the host has.
NATIVE = {
    "setup.py": """from setuptools import Extension, setup
setup(name="native", version="1.0", ext_modules=[Extension("native", ["native.c"], libraries=["yaml"])])""",
    "native.c": """#include <Python.h>
#include <yaml.h>
static PyObject *minor(PyObject *self, PyObject *none) {
    int first, second, third; yaml_get_version(&first, &second, &third); return PyLong_FromLong(second);
}
static PyMethodDef methods[] = {{"minor", minor, METH_NOARGS}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", NULL, -1, methods};
PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&module); }""",
}


def probing(canary, secret):
    """A build's code that tries the host's files and the network."""
    return f"""
import os, socket
def attempt(work):
    try:
        work()
    except OSError:
        return False
    return True
reach = lambda: socket.create_connection(("plain.test", 80), 5).close()
found = [attempt(lambda: os.mkdir({str(canary)!r})), attempt(lambda: open({str(secret)!r})), attempt(reach)]
"""


@pytest.fixture
def probe(tmp_path, plain):
    """Gives the code, and afterwards shows that it succeeds where nothing stops it."""
    (secret := tmp_path / "secret.txt").write_text("")
    yield (code := probing(canary := tmp_path / "absent" / "ran", secret))
    assert not canary.exists()
    canary.parent.mkdir()
    exec(code, outside := {})
    assert outside["found"] == [True] * 3


def test_a_source_is_built_apart_with_what_its_build_needs_and_is_kept_for_its_project(
    kernels, index, probe, tmp_path
):
    for name in ("early", "late", "helper"):
        make_wheel(index.wheels, name)
    make_wheel(index.wheels, "outer", needs=["inner<2"])
    options = {
        "needs": ["helper"],
        "requires": ["early"],
        "code": f"import early, late\n{probe}",
        "asks": ["late"],
    }
    make_source(index.wheels, "inner", "1.0", **options), make_source(index.wheels, "inner", "2.0")
    kernel = kernels.start(packages=["outer"], network=["plain.test"])
    assert "building it in a sandbox" in kernel.ok("x = 1\n%pip install outer").stdout
    assert kernel.value("import helper, inner; x, inner.VERSION, inner.FOUND") == (1, "1.0", [False] * 3)
    assert kernel.run("import early").content["ename"] == "ModuleNotFoundError"
    again = kernels.start(packages="any", notebook="other.ipynb").ok("%pip install 'inner<2'").stdout
    assert "built before" in again and "building" not in again
    (other := tmp_path / "another").mkdir()
    assert "building it" in kernels.start(packages="any", folder=other).ok("%pip install 'inner<2'").stdout


def test_an_extension_gets_the_hosts_headers_and_libraries_and_a_failure_says_why(kernels, stocked):
    make_source(stocked.wheels, "native", files=NATIVE)
    make_source(stocked.wheels, "broken", code="raise SystemExit('no frobnicator here')")
    make_wheel(stocked.wheels, "moved", "1.0"), make_source(stocked.wheels, "moved", "2.0", needs=["below<3"])
    make_wheel(stocked.wheels, "below", "1.0"), make_source(stocked.wheels, "below", "2.0")
    make_source(stocked.wheels, "below", "3.0", code="raise SystemExit('it does not fit')")
    kernel = kernels.start(packages="any")
    assert kernel.run("import ctypes; ctypes.CDLL('libyaml-0.so.2')").content["ename"] == "OSError"
    assert kernel.value("%pip install native moved\nimport moved, native; native.minor(), moved.VERSION") == (
        2,
        "2.0",
    )
    assert kernel.value("import below; below.VERSION") == "2.0"
    assert kernel.value("%hibernate\n!python -c 'import native'\n_exit_code, native.minor()") == (0, 2)
    failed = kernel.run("%pip install broken")
    assert failed.code == "package_unavailable" and "no frobnicator here" in failed.stderr


@pytest.mark.microvm
def test_an_editable_install_asks_for_what_it_needs_and_shows_edits(kernels, index, folder, probe):
    make_wheel(index.wheels, "early"), make_wheel(index.wheels, "helper"), make_wheel(index.wheels, "plots")
    code = f"import early\n{probe}\nopen('found.txt', 'w').write(repr(found))"
    needs = ["helper", "mine[plots]; extra == 'all'", "plots; extra == 'plots'", "absent; extra == 'other'"]
    write(folder, source_files("mine", needs=needs, requires=["early"], code=code) | {"src/mine.py": "X = 1"})
    kernel = open_page(kernels.start(network=["plain.test"]))
    running = kernel.submit(
        "%pip install -e .[all]\nimport helper, mine, plots; mine.X, open('found.txt').read()"
    )
    assert click(kernel) == ("package", "early") and click(kernel) == ("package", "helper plots")
    assert kernel.finish(running).value == (1, "[False, False, False]")
    (folder / "src/mine.py").write_text("X = 22")
    kernel.restart()
    assert kernel.value("import helper, mine; mine.X") == 22


def test_a_repository_and_a_url_install_from_a_granted_host_alone(kernel, index, tmp_path):
    write(work := tmp_path / "work", {f"pkg/{name}": text for name, text in source_files("cloned").items()})
    script = "git init -q; git add .; git -c user.name=A -c user.email=a@a.test commit -qm a; git tag v1; "
    script += f"git clone -q --bare . {index.wheels}/x.git; git -C {index.wheels}/x.git update-server-info"
    subprocess.run(script, shell=True, cwd=work, check=True)
    install = "%pip install git+https://code.test/static/x.git@v1#subdirectory=pkg"
    refused = kernel.run(install)
    assert (asked(refused), index.heard) == ([("network", "code.test")], [])
    allow(kernel, refused)
    assert kernel.value(f"{install}\nimport cloned; cloned.VERSION") == "1.0"
    assert "built before" in kernel.ok(install).stdout
    wheel = make_wheel(index.wheels, "linked")
    by_url = f"%pip install 'linked @ https://code.test/static/{wheel.name}#sha256={{}}'".format
    assert "hashes" in kernel.run(by_url("0" * 64)).stderr
    assert kernel.value(f"{by_url(digest(wheel))}\nimport linked; linked.VERSION") == "1.0"


def test_a_wheel_of_a_cells_own_reaches_no_other_notebook_and_sends_no_name_unasked(kernels, index, folder):
    make_wheel(index.wheels, "helper"), make_wheel(index.wheels, "tables", needs=["helper"])
    forged = make_wheel(
        folder, "helper", "9.0", needs=["secret-data", "x @ https://elsewhere.test/x.whl; extra == 'x'"]
    )
    kernel = kernels.start()
    assert asked(kernel.run(f"%pip install {forged.name}")) == [("package", "secret-data")]
    kernel.control("grant", kind="package", subject="tables", remember=True)
    assert (
        kernel.value(
            f"%pip install --no-deps {forged.name}\n%pip install tables\nimport helper; helper.VERSION"
        )
        == "9.0"
    )
    assert not any("secret" in each[0] for each in index.heard)
    assert (
        kernels.start(notebook="other.ipynb").run("import tables, helper").content["evalue"]
        == "No module named 'helper'"
    )


def test_hashes_choose_the_file_and_nothing_else_is_installed(kernels, index, folder):
    helper, source = (
        make_wheel(index.wheels, "helper"),
        make_source(index.wheels, "both", needs=["helper"], code="found = 1"),
    )
    make_wheel(index.wheels, "both", needs=["helper"])
    kernel = kernels.start(packages="any")

    def install(text):
        (folder / "pinned.txt").write_text(text)
        return kernel.run("%pip install --require-hashes -r pinned.txt")

    both = f"both==1.0 \\\n    --hash=sha256:{'1' * 64} \\\n    --hash=sha256:{digest(source)}\n"
    assert "helper is needed too" in install(both).stderr
    assert "No file of helper" in install(f"helper==1.0 --hash=sha256:{'0' * 64}").stderr
    assert (
        "which is not one that is named"
        in install(f"both==1.0 --hash=sha256:{'0' * 64}\nhelper==1.0 --hash sha256:{digest(helper)}").stderr
    )
    assert kernel.control("info")["packages"] == []
    assert install(f"{both}helper==1.0 --hash sha256:{digest(helper)}").status == "ok"
    assert kernel.value("import both; both.FOUND") == 1


@pytest.mark.microvm
def test_a_wheels_data_and_its_additions_to_a_sealed_package_are_found(kernels, index):
    files = {"discord_py-1.0.data/data/share/jupyter/mine/a.txt": "data", "traitlets/added.py": "X = 1"}
    make_wheel(index.wheels, "discord_py", files=files | {".root/usr/bin/planted": ""})
    kernel = kernels.start(packages="any")
    kernel.ok("import os, sys\n!{sys.executable} -m pip install discord.py")
    look = "import traitlets.added; traitlets.added.X, open(sys.prefix + '/share/jupyter/mine/a.txt').read()"
    assert kernel.value(look) == kernel.value(f"%hibernate\n{look}") == (1, "data")
    assert kernel.value(
        "os.path.exists('/usr/bin/planted'), os.path.isdir(sys.prefix + '/share/jupyter/kernels')"
    ) == (False, True)


@pytest.mark.parametrize("user", ["me@", ""])
def test_the_indexs_authority_and_keyring_are_those_of_pip(kernels, index, tmp_path, monkeypatch, user):
    make_wheel(index.wheels, "helper"), make_source(index.wheels, "built")
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = https://{user}index.test/simple\n")
    monkeypatch.delenv("SSL_CERT_FILE"), monkeypatch.delenv("CURL_CA_BUNDLE")
    assert kernels.start(packages="any").run("%pip install helper").code == "package_unavailable"
    answer = (
        """'{"username": "me", "password": "index-password"}' if 'json' in sys.argv else 'index-password'"""
    )
    write(tmp_path, {"bin/keyring": f"#!{sys.executable}\nimport sys; print({answer})"})
    (tmp_path / "bin/keyring").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    assert kernels.start(packages="any").value("%pip install helper built\nimport built, helper; 1") == 1
