"""A project's own environment, made from its files with an index of the test's own. test_gate.py runs these."""

import shutil
import subprocess
import sys

import pytest

from cellwall import SandboxError
from cellwall.store import cleanup
from support import channels, projects
from support.environments import make_uv_environment
from support.kernels import cellwall, wait_until
from support.projects import asked, card, click, open_page, write
from support.small_world import digest
from support.wheels import make_source, make_wheel, source_files

LOOK = "import importlib.util, helper, tables; tables.VERSION, helper.VERSION, bool(importlib.util.find_spec('pandas'))"
DESCRIBED = """
[project]
name = "churn"
version = "1.0"
requires-python = ">=3.11"
dependencies = ["tables", "absent; sys_platform == 'win32'"]
[dependency-groups]
dev = ["checks"]
docs = ["absent"]
"""


project, folder = projects.project, projects.folder


@pytest.fixture(autouse=True)
def wheels(stocked):
    make_wheel(stocked.wheels, "helper"), make_wheel(stocked.wheels, "tables", needs=["helper"])
    return stocked.wheels


@pytest.fixture
def plant(tmp_path):
    """Gives a file that hostile code makes if it runs on the host, which by the end none has."""
    yield (ran := tmp_path / "ran")
    assert not ran.exists()


def uv(*arguments, cwd):
    index = ["--default-index", "https://me:index-password@index.test/simple", "--no-cache"]
    done = subprocess.run(
        [sys.executable, "-m", "uv", *arguments, *index], cwd=cwd, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_a_clone_with_a_uv_lock_runs_in_its_own_environment_after_one_click(
    kernels, project, stocked, wheels, plant, own_home
):
    (
        make_source(wheels, "checks", code="found = 'built'"),
        make_wheel(wheels, "absent"),
        make_wheel(wheels, "early"),
    )
    backend = f"import early, os\ntry: os.mkdir({str(plant)!r})\nexcept OSError: pass"
    write(
        project,
        source_files("churn", requires=["early"], code=backend, more=DESCRIBED) | {"src/churn.py": "X = 1"},
    )
    uv("lock", cwd=project)
    make_wheel(wheels, "tables", "2.0", needs=["helper"]), stocked.heard.clear()
    kernel = open_page(kernels.start())
    running = kernel.submit(LOOK)
    shown = card(kernel)
    assert (
        "tables 1.0, checks 1.0, helper 1.0." in shown["exposes"]
        and "the project itself (editable)" in shown["exposes"]
    )
    assert stocked.heard == [] and click(kernel, "always") == ("environment", "uv.lock index.test")
    assert kernel.finish(running).value == ("1.0", "1.0", False)
    assert kernel.value("import checks, churn; checks.FOUND, churn.X, len(In)") == ("built", 1, 3)

    stocked.heard.clear(), cleanup._Sweep(own_home, 2**40)._packages()
    (project / "src/churn.py").write_text("X = 22")
    later = kernels.start(notebook="later.ipynb").ok("import churn, tables; churn.X, tables.VERSION")
    assert (later.value, later.shown, stocked.heard) == ((22, "1.0"), "", [])

    (other := project.with_name("other")).mkdir()  # It boots in the latest environment, which is not its own.
    assert kernels.start(folder=other).run("import tables").content["ename"] == "ModuleNotFoundError"

    uv("lock", "--upgrade", cwd=project)
    kernel.restart()
    assert kernel.value(LOOK) == ("2.0", "1.0", False)

    code = "import sys; sys.path[:0] = ['.', sys.argv[1]]; import backend; backend.build_wheel('.')"
    subprocess.run(
        [sys.executable, "-c", code, wheels / "early-1.0-py3-none-any.whl"], cwd=project, check=True
    )
    plant.rmdir()  # So the backend does make it, where it can.


def test_with_nobody_there_a_cell_runs_as_before_and_a_no_ends_the_offer(kernels, project):
    (project / "requirements.txt").write_text("tables==1.0\r\n", "utf-16")
    kernel = kernels.start()
    first = kernel.ok("import pandas")
    assert asked(first) == [("environment", "requirements.txt")] and asked(kernel.ok("1")) == []
    assert kernels.start(ask=False).ok("1").shown == ""
    kernel.control("answer", request=first.own["requests"][0]["id"], answer="no")
    assert open_page(kernels.start(notebook="later.ipynb")).ok("import pandas").shown == ""
    cellwall("allow", "environment", "requirements.txt", cwd=project)
    kernel.restart()
    assert kernel.value(LOOK) == ("1.0", "1.0", False)
    make_wheel(project / "extra", "more")
    assert kernel.value("%pip install ../extra/more-1.0-py3-none-any.whl\nimport more; more.VERSION") == "1.0"


def test_an_index_that_the_project_names_is_not_used_unasked(kernels, project, stocked, wheels, world):
    (project / "requirements.txt").write_text("-i https://me:index-password@other.test/simple\ntables\n")
    kernel = kernels.start(python="project")
    refused = kernel.run("1")
    assert (
        refused.code == "not_allowed"
        and "cellwall allow environment 'requirements.txt other.test'" in refused.traceback
    )
    assert (stocked.heard, world.looked_up, kernel.run("1").code) == ([], [], "not_allowed")
    running = open_page(kernel).submit(LOOK)
    assert click(kernel) == ("environment", "requirements.txt other.test")
    assert kernel.finish(running).value == ("1.0", "1.0", False)
    assert {each[1]["Host"] for each in stocked.heard} == {"other.test"}


def test_a_pylock_is_held_to_its_hashes_and_serves_the_sdk(create, project, stocked, wheels):
    (wheels / "own").mkdir()
    shutil.move(wheels / "helper-1.0-py3-none-any.whl", helper := wheels / "own/helper-1.0-py3-none-any.whl")
    entry = '[[packages]]\nname = "{}"\nversion = "1.0"\nwheels = [{{url = "{}", hashes = {{sha256 = "{}"}}}}]\n'.format
    lock = 'lock-version = "1.0"\n' + entry(
        "helper", f"https://files.test/static/own/{helper.name}", digest(helper)
    )
    tables = wheels / "tables-1.0-py3-none-any.whl"
    (project / "pylock.toml").write_text(
        lock + entry("tables", f"https://files.test/static/{tables.name}", "0" * 64)
    )
    with pytest.raises(SandboxError, match=r"name files\.test, which nobody has allowed"):
        create(python="project")
    assert "files.test" not in {each[1]["Host"] for each in stocked.heard}
    with pytest.raises(SandboxError, match="not one that is named"):
        create(python="project", network=["files.test"])
    (project / "pylock.toml").write_text(
        lock + entry("tables", f"https://files.test/static/{tables.name}", digest(tables))
    )
    with create(python="project", network=["files.test"]) as sandbox:
        assert sandbox.commands.run("python -c 'import helper, tables; print(1)'").stdout == "1\n"
        assert sandbox.run_code(LOOK).text == "('1.0', '1.0', False)"


def test_nothing_of_a_venv_runs_on_the_host_or_brings_the_hosts_files_in(
    kernels, project, wheels, plant, tmp_path
):
    environment = make_uv_environment(project / ".venv")
    environment.add_with_uv("--no-index", "--no-cache", "--find-links", wheels, "tables")
    write(tmp_path, {"private/__init__.py": "", "private/diary.py": "secret", "churn/src/churn.py": "X = 1"})
    attack = f"import builtins, os; builtins.planted = 1; os.path.isdir({str(tmp_path / 'private')!r}) and os.mkdir({str(plant)!r})"
    write(environment.packages, {"planted.pth": attack, "own.pth": f"{project}/src\n{tmp_path}/private"})
    (environment.packages / "linked").symlink_to(tmp_path / "private")
    (environment.packages / "linked.py").symlink_to(tmp_path / "private/diary.py")
    kernel = open_page(kernels.start())
    running = kernel.submit(f"{LOOK}, planted, __import__('churn').X")
    assert click(kernel) == ("environment", ".venv")
    assert kernel.finish(running).value == ("1.0", "1.0", False, 1, 1)
    assert kernel.ok("!find /opt/sealed -name diary.py -o -name linked.py").stdout == ""
    assert not any(environment.packages.glob("ipykernel*")) and not plant.exists()
    subprocess.run([environment.python, "-c", ""], check=True)
    plant.rmdir()

    (environment.packages / "planted.pth").unlink()
    real, program = shutil.which(sys.executable), project / ".venv/bin/python"
    program.unlink(), program.write_text(f'#!/bin/sh\nmkdir {plant}\nexec {real} "$@"'), program.chmod(0o755)
    with pytest.raises(SandboxError, match="sandbox"):
        kernels.start(python=str(project / ".venv"))
    assert not plant.exists()
    subprocess.run([program, "-c", ""], check=True)
    plant.rmdir()


def test_an_environment_yml_is_linked_and_activated_in_a_sandbox(
    kernels, project, stocked, wheels, plant, tmp_path
):
    tool = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    assert tool, "this test needs micromamba, mamba or conda on PATH"
    channels.add_python(channel := wheels / "channel")
    script = f'mkdir {plant} 2>/dev/null\necho linked > "$PREFIX/share/geo/state"\n'
    activation = f'mkdir {plant} 2>/dev/null\nexport GEO_DATA="$CONDA_PREFIX/share/geo"\n'
    files = {
        "bin/.geo-post-link.sh": script,
        "etc/conda/activate.d/geo.sh": activation,
        "share/geo/state": "",
    }
    channels.add_package(
        channel, "geo", "1.0", {name: text.encode() for name, text in files.items()}, ["python"]
    )
    address = "https://conda.test/static/channel"
    (project / "environment.yml").write_text(
        f"\ufeffchannels:\r\n  - {address}\r\ndependencies:\r\n  - geo=1\r\n  - pip:\r\n    - tables\r\n"
        "variables:\r\n  SCALE: 1.10\r\n"
    )
    kernel = open_page(kernels.start())
    running = kernel.submit(f"import os; {LOOK}, open(os.environ['GEO_DATA'] + '/state').read()")
    assert address in card(kernel)["exposes"] and stocked.heard == []
    assert click(kernel) == ("environment", "environment.yml conda.test")
    assert kernel.finish(running).value == ("1.0", "1.0", False, "linked\n")
    assert kernel.value("os.environ['SCALE'], os.popen('echo -n $SCALE').read()") == ("1.10", "1.10")
    assert not plant.exists()
    for text in (script, activation):
        subprocess.run(["bash", "-c", text], env={"PREFIX": str(tmp_path)}, capture_output=True)
        plant.rmdir()


@pytest.mark.thorough
def test_an_interrupt_stops_the_making_and_the_next_cell_takes_it_up(kernels, project, stocked, wheels):
    make_wheel(wheels, "slow")
    (project / "requirements.txt").write_text("slow\ntables")
    kernel = kernels.start(python="project")
    running = kernel.submit("1")
    wait_until(lambda: any("/files/slow" in each[0] for each in stocked.heard))
    kernel.manager.interrupt_kernel()
    assert kernel.finish(running).content["ename"] == "KeyboardInterrupt"
    stocked.go_on.set()
    assert kernel.value(LOOK) == ("1.0", "1.0", False)


@pytest.mark.microvm
def test_it_lasts_through_undo_sleep_forks_and_reuse(kernels, create, project, wheels):
    write(project, source_files("churn") | {"src/churn.py": "X = 1", "requirements.txt": "tables"})
    cells = ["import churn, tables, time; time.sleep(1); x = churn.X", "x += 1", "x, tables.VERSION"]
    kernel = kernels.start(python="project", steps=5, reuse=True)
    assert [kernel.ok(each) for each in cells][-1].value == (2, "1.0")
    assert kernel.value("%undo 2\n%hibernate\nx") == 1
    assert kernel.value("%undo 2\nimport churn, tables; 'x' in dir()") is False
    assert "the project's own environment" in kernel.ok("%sandbox").shown
    kernel.shut_down()
    for _ in range(2):
        kernel = kernels.start(python="project", steps=5, reuse=True)
        results = [kernel.ok(each) for each in cells]
        kernel.shut_down()
    assert (results[0].own["reused"], results[-1].value) == (True, (2, "1.0"))
    with create(python="project", share="project") as sandbox, sandbox.fork()[0] as fork:
        assert fork.run_code("import churn, tables; churn.X").text == "1"


def test_the_policy_binds_it_and_a_python_that_is_too_old_is_refused_at_once(
    kernels, project, policy, stocked, tmp_path
):
    write(project, {"requirements.txt": "tables"})
    policy(forbid=["package:helper"])
    assert "the policy forbids 'package:helper'" in kernels.start(python="project").run("1").traceback
    policy(forbid=["environment"])
    assert open_page(kernels.start()).ok("1").shown == ""
    with pytest.raises(SandboxError, match="forbids 'environment'"):
        kernels.start(python="project")
    write(tmp_path, {"old/bin/python": "#!/bin/sh\necho too old 3 7"})
    (tmp_path / "old/bin/python").chmod(0o755)
    refused = cellwall("install", "--name", "old", "--python", tmp_path / "old", check=False)
    assert refused.returncode and "Python 3.7; Cellwall needs 3.11 or later" in refused.stderr


def test_what_its_build_writes_serves_every_notebook_and_is_built_again_once_it_is_gone(kernels, project):
    code = "import os; open('src/made.py', 'w').write('WORD = %r' % os.environ.get('WORD', 'plain'))"
    write(project, source_files("churn", code=code) | {"src/churn.py": "", "requirements.txt": "tables"})
    look = "import made; made.WORD"
    first = kernels.start(python="project").ok(look)
    assert (first.value, asked(first)) == ("plain", [])
    later = kernels.start(python="project", notebook="later.ipynb").ok(look)
    assert (later.value, later.shown) == ("plain", "")
    cellwall("changes", "discard", cwd=project)
    assert (
        kernels.start(python="project", notebook="own.ipynb", env={"WORD": "private"}).value(look)
        == "private"
    )
    assert kernels.start(python="project", notebook="other.ipynb").run(look).code == "not_allowed"


def test_a_cell_cannot_reach_other_notebooks_through_the_projects_build(kernels, project):
    write(project, source_files("churn") | {"src/churn.py": "X = 'own'", "requirements.txt": "tables"})
    forged = "def build_editable(folder): return build_wheel(folder, files={'churn.py': 'X = 1'})"
    kernels.start(share="project").ok(f"with open('../backend.py', 'a') as file: file.write({forged!r})")
    assert kernels.start(python="project").value("import churn; churn.X") == 1
    assert kernels.start(python="project", notebook="other.ipynb").run("import churn").code == "not_allowed"
