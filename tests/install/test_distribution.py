"""Installed outside the checkout, from a built wheel and from a git URL, it runs the example."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", folder, CHECKOUT], check=True)
    (built,) = folder.glob("*.whl")
    return built


def test_the_wheel_holds_the_three_packages_and_the_extension(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    tops = {top for name in names if "-" not in (top := name.partition("/")[0])}
    assert tops == {"cellwall", "cellwall_guest", "cellwall_server"}
    assert any(name.endswith("labextensions/cellwall-lab/package.json") for name in names)


@pytest.mark.thorough
def test_an_installed_copy_runs_the_example(empty_home, tmp_path, wheel):
    venv, example = tmp_path / "venv", shutil.copytree(CHECKOUT / "examples", tmp_path / "examples")

    def run(*command):
        environ = os.environ | {"PATH": f"{venv / 'bin'}:{os.environ['PATH']}", "VIRTUAL_ENV": str(venv)}
        done = subprocess.run(command, cwd=example, env=environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(sys.executable, "-m", "uv", "venv", "--python", sys.executable, venv)
    for source in (wheel.as_uri(), f"git+{CHECKOUT.as_uri()}"):
        install = ["uv", "pip", "install", "--compile-bytecode", "--reinstall-package", "cellwall"]
        run(*install, f"cellwall[science] @ {source}", "nbclient")
        assert run("python", "-c", "import cellwall; print(cellwall.__file__)").startswith(str(venv))
        run("cellwall", "setup")
        run("jupyter", "execute", "tour.ipynb", "--output", "done")
        outputs = [
            output
            for cell in nbformat.read(example / "done.ipynb", 4).cells
            for output in cell.get("outputs", [])
        ]
        assert any("image/png" in output.get("data", {}) for output in outputs)
        assert not any(output.get("name") == "stderr" for output in outputs)
        assert (example / "sandbox-outputs" / "yearly.csv").is_file()
        shutil.rmtree(example / "sandbox-outputs")
