"""What `%store` keeps outlasts the interpreter, and the host never loads it."""

import pickle

import pytest

from cellwall.store.notebooks.stored_values import Shelf


@pytest.mark.thorough
def test_a_value_outlasts_a_restart_and_reaches_the_projects_other_notebooks(kernels, folder, tmp_path):
    (folder / "pyproject.toml").touch()
    (folder / "reports").mkdir()
    (tmp_path / "another").mkdir()
    first = kernels.start()
    stored = first.ok("small, large = 1, bytes(range(256)) * 20_000\n%store small large")
    assert stored.artifacts == []
    first.restart()
    assert first.value("%store -r\nsmall, large == bytes(range(256)) * 20_000") == (1, True)

    second = kernels.start(folder=folder / "reports")
    assert second.value("%store -r small\nsmall") == 1
    second.ok("small = 2\n%store small\n%store -d large")
    assert first.value("%store -r small\nsmall") == 2
    assert "no stored variable" in first.ok("%store -r large").stdout

    first.ok("%checkpoint early")
    first.ok("small = 3\n%store small")
    assert first.value("%restore early\n%store -r small\nsmall") == 3, "a restore does not rewind the store"
    first.shut_down()
    assert kernels.start().value("%store -r small\nsmall") == 3
    for stranger in ({"folder": tmp_path / "another"}, {"env": {"TOKEN": "x"}}, {"share": "none"}):
        assert (
            "no stored variable" in kernels.start(notebook="b.ipynb", **stranger).ok("%store -r small").stdout
        )


def test_a_kernel_with_no_notebook_keeps_its_values_until_it_is_shut_down(kernels):
    kernel = kernels.start(notebook=None)
    shelf = Shelf(kernel.home, kernel.id)
    kernel.ok("x = 1\n%store x")
    kernel.restart()
    assert (kernel.value("%store -r\nx"), list(shelf.versions())) == (1, ["x"])
    kernel.shut_down()
    assert not shelf.folder.exists()


def test_the_host_bounds_values_and_never_loads_one(kernels, tmp_path):
    canary = tmp_path / "canary"
    kernel = kernels.start(artifact_limit="1MiB", notebook=None)
    kernel.ok(f"""
import os, pickle
class Trap:
    def __reduce__(self):
        return os.makedirs, ({str(canary)!r},)
fits = bytes(600_000)
%store fits
db = get_ipython().db
db["autorestore/trap"] = Trap()
db["autorestore/not a name"] = 1
os.symlink("/etc/passwd", db.root / "autorestore/link")
""")
    assert "only until this kernel restarts" in kernel.ok("too_much = bytes(600_000)\n%store too_much").shown
    assert kernel.value("del too_much\n%store -r too_much\nlen(too_much)") == 600_000
    shelf = Shelf(kernel.home, kernel.id)
    assert (sorted(shelf.versions()), canary.exists()) == (["fits", "trap"], False)
    pickle.loads((shelf.folder / "trap").read_bytes())
    assert canary.exists(), "loading it would have shown"
