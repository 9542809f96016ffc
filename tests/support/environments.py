"""Python environments for tests: copied from the one that runs them, or made by uv or from conda-forge."""

import shutil
import subprocess
import sys
import sysconfig
import tomllib
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[2]

_OPTIONAL = {"debugpy", "jedi", "parso"}


@dataclass
class Environment:
    python: str
    packages: Path

    def install(self, name, source, version="1.0"):
        """What pip does for a one-module package."""
        for old in self.packages.glob(f"{name}-*.dist-info"):
            shutil.rmtree(old)
        (self.packages / name).mkdir(exist_ok=True)
        (self.packages / name / "__init__.py").write_text(source)
        (info := self.packages / f"{name}-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")

    def add_with_uv(self, *requirements):
        _run(
            sys.executable,
            "-m",
            "uv",
            "pip",
            "install",
            "--compile-bytecode",
            "--python",
            self.python,
            *requirements,
        )


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def _found_at(path):
    return Environment(str(path / "bin" / "python"), next(path.glob("lib/python*/site-packages")).resolve())


def make_uv_environment(path, *requirements, python=sys.executable):
    _run(sys.executable, "-m", "uv", "venv", "--python", python, path)
    environment = _found_at(path)
    if requirements:
        environment.add_with_uv(*requirements)
    return environment


def dependency_group(name):
    return tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["dependency-groups"][name]


def make_pip_environment(path, *requirements):
    """Slower than uv, but pip's settings may lead to a torch without its several GB of CUDA."""
    environment = make_uv_environment(path)
    _run(sys.executable, "-m", "pip", "--python", environment.python, "install", "--quiet", *requirements)
    return environment


def make_conda_environment(path, *specs):
    tool = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    assert tool, "these tests need micromamba, mamba or conda on PATH"
    _run(
        tool,
        "create",
        "--yes",
        "--quiet",
        "--prefix",
        path,
        "--override-channels",
        "--channel",
        "conda-forge",
        *specs,
    )
    return _found_at(path)


def _closure(name, found):
    distribution = metadata.distribution(name)
    if found.setdefault(distribution.name, distribution) is distribution:
        for requirement in map(Requirement, distribution.requires or ()):
            if requirement.name not in _OPTIONAL and (
                not requirement.marker or requirement.marker.evaluate()
            ):
                _closure(requirement.name, found)
    return found


def make_environment(path, *also):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", path], check=True)
    packages = next(path.glob("lib/python*/site-packages"))
    source = Path(sysconfig.get_path("purelib"))
    found = {}
    for name in ("ipykernel", *also):
        _closure(name, found)
    tops = {file.parts[0] for each in found.values() for file in each.files}
    subprocess.run(
        ["cp", "-a", *(source / top for top in tops - {"..", "__pycache__"}), packages], check=True
    )
    return Environment(str(path / "bin" / "python"), packages)
