"""How the package exports its names. `tests/releases` holds them to what was released."""

import subprocess
import sys

import cellwall


def test_every_exported_name_resolves_and_no_other():
    assert all(hasattr(cellwall, name) for name in cellwall.__all__) and not hasattr(cellwall, "Sandbx")
    assert set(cellwall.__all__) <= set(dir(cellwall))


def test_a_supervisor_imports_neither_the_sdk_nor_pydantic():
    check = "import sys, cellwall.supervisor.service; print({'cellwall.sdk', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
