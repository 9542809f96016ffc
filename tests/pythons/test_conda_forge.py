"""One real conda-forge environment, as Jupyter's own and as `python=`. Lying in /tmp, it is moved when sealed."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from cellwall.sealing.contents import guest_path
from cellwall.store.home import Home
from cellwall.store.images import BILL, current_image
from support.environments import CHECKOUT, make_conda_environment
from support.standard_library import absent_from, names_used

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(900)]

CANARY = "canary-7f3a"
_IN_A_MICROVM = """
import json, sys
from cellwall import Sandbox
with Sandbox.create(share="folder", **json.loads(sys.argv[1])) as sandbox:
    sandbox.run_code("text = open('in.txt').read()")
    sandbox.pause()
    print(sandbox.run_code("text").text)
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return tmp_path_factory.mktemp("conda") / "env"


@pytest.fixture(scope="module")
def conda(prefix):
    environment = make_conda_environment(prefix, "python", "ipykernel", "numpy", "pandas", "matplotlib-base")
    environment.add_with_uv(CHECKOUT)
    for name in ("share/atlas/map.txt", "corpora/words.txt", "corpora/token.json", "etc/vault/key.txt"):
        (prefix / name).parent.mkdir(exist_ok=True)
        (prefix / name).write_text(name)
    (prefix / "etc/conda/activate.d").mkdir(parents=True, exist_ok=True)
    (prefix / "etc/conda/activate.d/atlas.sh").write_text(
        f'export ATLAS_DATA="$CONDA_PREFIX/share/atlas" ATLAS_TOKEN={CANARY}'
    )
    variables = {"CORPORA": f"{prefix}/corpora", "VAULT": f"{prefix}/etc/vault", "API_KEY": CANARY}
    (prefix / "conda-meta/state").write_text(json.dumps({"env_vars": variables}))
    return environment


@pytest.fixture
def kernel(kernels, conda):
    return kernels.start(python=conda.python, preload=None, environ={"HOSTS_OWN": CANARY})


def test_as_jupyters_own_it_plots_checkpoints_sleeps_and_wakes(conda, run_journey):
    assert run_journey(conda) == "complete"


def test_its_python_has_every_standard_name_that_cellwall_uses(conda):
    assert absent_from(conda.python, names_used()) == []


def test_variables_that_point_into_it_reach_the_guest_and_no_others(kernel, prefix):
    variables = kernel.value("import os; dict(os.environ)")
    assert variables["CONDA_PREFIX"] == guest_path(str(prefix)) and CANARY not in json.dumps(variables)
    assert kernel.value("open(os.environ['ATLAS_DATA'] + '/map.txt').read()") == "share/atlas/map.txt"
    assert kernel.value("os.listdir(os.environ['CORPORA'])") == ["words.txt"]
    assert kernel.value("os.path.exists(os.environ['VAULT'])") is False
    assert kernel.value("os.path.exists(os.environ['CONDA_PREFIX'] + '/conda-meta')") is False


def test_paths_that_are_built_into_its_libraries_still_lead_there(kernel, prefix):
    assert kernel.value(f"open('{prefix}/share/atlas/map.txt').read()") == "share/atlas/map.txt"


def test_install_advice_gives_condas_command_with_the_hosts_path(kernel, prefix):
    command = f" install --prefix {shlex.quote(str(prefix))} PACKAGE"
    assert command in kernel.run("%conda install tabulate").stderr
    assert command in kernel.run("import tabulate").traceback


def test_its_image_has_bytecode_and_a_bill_but_nothing_for_compilers(kernel, conda, prefix):
    image = current_image(Home.current(), conda.python, [])
    assert image.uncompiled < 0.1
    purls = {each["purl"] for each in json.loads(image.root.with_name(BILL).read_text())["components"]}
    for name in ("numpy", "pandas", "matplotlib-base", "libzlib"):
        assert any(purl.startswith(f"pkg:conda/{name}@") and "channel=conda-forge" in purl for purl in purls)
    sealed = Path(f"{image.root}{guest_path(str(prefix))}")
    for pattern in ("lib/*.a", "lib/pkgconfig", "share/man"):
        assert list(prefix.glob(pattern)) and not list(sealed.glob(pattern))


def test_a_virtual_environment_that_inherits_its_packages_gets_their_libraries_and_data(
    conda, kernels, tmp_path
):
    subprocess.run(
        [conda.python, "-m", "venv", "--without-pip", "--system-site-packages", tmp_path / "venv"], check=True
    )
    kernel = kernels.start(python=str(tmp_path / "venv"))
    code = "import os, numpy; int(numpy.linalg.det([[2]])), os.listdir(os.environ['ATLAS_DATA'])"
    assert kernel.value(code) == (2, ["map.txt"])


@pytest.mark.microvm
def test_as_jupyters_own_it_runs_a_microvm(conda, microvm, folder):
    (folder / "in.txt").write_text("shared")
    done = subprocess.run(
        [conda.python, "-c", _IN_A_MICROVM, json.dumps(microvm)], cwd=folder, capture_output=True, text=True
    )
    assert done.stdout == "'shared'\n", done.stderr
