import shlex
import subprocess
import sys

import pytest

from cellwall import SandboxError
from cellwall.sealing.installer import install_command
from cellwall.sealing.probe import probe
from cellwall.store.home import Home
from cellwall.store.images import environment_record
from support.environments import make_uv_environment


def test_an_environment_without_ipykernel_is_refused_unsealed_with_a_command_that_mends_it(kernels, tmp_path):
    python = make_uv_environment(tmp_path / "two words").python
    with pytest.raises(SandboxError, match=r"lacks ipykernel\. Run: uv pip install") as refusal:
        kernels.start(python=python)
    assert not environment_record(Home.current(), python, []).exists()
    subprocess.run(refusal.value.message.partition("Run: ")[2], shell=True, check=True)
    assert probe(Home.current(), python).packages["ipykernel"].startswith("7.")


@pytest.mark.parametrize("release", ["6.28.0", "8.0.0a1"])
def test_an_ipykernel_that_is_too_old_or_too_new_is_refused(environment, release):
    environment.install("ipykernel", "", release)
    with pytest.raises(
        SandboxError, match=f"has ipykernel {release}, and Cellwall needs 6.29 or 7. Run: pip"
    ):
        probe(Home.current(), environment.python)


def test_a_virtual_environment_gets_its_own_pip_or_else_the_one_outside(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    python = str(tmp_path / "bin/python")
    assert shlex.split(install_command(python)) == ["pip", "--python", python, "install"]
    (next(tmp_path.glob("lib/python*/site-packages")) / "pip").mkdir()
    assert shlex.split(install_command(python)) == [python, "-m", "pip", "install"]


@pytest.mark.parametrize(
    ("history", "tool"),
    [
        ("", "conda"),
        ("# cmd: /srv/mamba/bin/conda create -n mamba python", "conda"),
        ("# cmd: conda create -n a\n# cmd: /srv/conda/bin/mamba install b", "mamba"),
        ("# cmd: micromamba create -c conda-forge python", "micromamba"),
    ],
)
def test_a_conda_environment_gets_the_tool_that_last_changed_it(tmp_path, history, tool):
    (tmp_path / "conda-meta").mkdir()
    (tmp_path / "conda-meta/history").write_text(history)
    assert shlex.split(install_command(f"{tmp_path}/bin/python")) == [
        tool,
        "install",
        "--prefix",
        str(tmp_path),
    ]


@pytest.mark.thorough
def test_every_piece_of_advice_in_a_kernel_names_the_sealed_environment_on_the_host(kernels, environment):
    chart = "class TopLevelMixin:\n    def _repr_html_(self): return '<p>chart</p>'"
    environment.install("altair", chart)
    kernel, command = kernels.start(python=environment.python), f"`pip --python {environment.python} install"
    assert command in kernel.run("%pip install tabulate").stderr
    assert command in kernel.run("!pip install tabulate").stdout
    assert command in kernel.run("import tabulate").traceback
    assert (
        f"{command} vl-convert-python`" in kernel.ok("import altair; display(altair.TopLevelMixin())").shown
    )
