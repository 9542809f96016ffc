import os
import py_compile
import subprocess

import pytest
from traitlets.config import Config

from cellwall import SandboxError
from cellwall.model.progress import silent
from cellwall.sealing.seal import seal
from support.kernels import cellwall


@pytest.mark.thorough
def test_setup_can_be_killed_and_repeated(empty_home, environment):
    command = ["cellwall", "setup", "--python", environment.python]
    for step in ("Sealing files", "keep as a template"):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as setup:
            assert any(step in line for line in setup.stderr)
            setup.kill()
    first, again = cellwall(*command[1:]), cellwall(*command[1:])
    assert first.stdout == again.stdout and "template" not in again.stderr
    counts = [len(os.listdir(each)) for each in (empty_home.images, empty_home.templates, empty_home.partial)]
    assert counts == [1, 1, 0]


@pytest.mark.thorough
def test_a_changed_environment_is_sealed_at_the_next_start(empty_home, environment, kernels, tmp_path, capfd):
    project = tmp_path / "editable"
    for name, text in {
        "mine/__init__.py": "X = 1",
        "mine/.env": "",
        "data.csv": "",
        "notes/todo.txt": "",
    }.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    (environment.packages / "mine.pth").write_text(str(project))
    profile = {"python": environment.python, "tools": ["git"]}
    first = kernels.start(**profile)
    listing = "[name for _, _, names in os.walk(os.path.dirname(mine.__path__[0])) for name in names]"
    assert first.value(f"import mine, os; mine.X, {listing}") == (1, ["__init__.py"])
    assert "Initialized empty Git repository" in first.ok("!git init /tmp/repository").stdout
    capfd.readouterr()
    kernels.start(**profile)
    assert capfd.readouterr().err == ""

    (project / "mine/__init__.py").write_text("X = 22")
    environment.install("added", "Y = 3")
    assert first.run("import added").status == "error"
    first.restart()
    assert first.value("import added, mine; mine.X, added.Y") == (22, 3)
    assert "Sealing files" in capfd.readouterr().err


@pytest.mark.thorough
def test_new_bytecode_alone_makes_no_new_image(empty_home, environment):
    def image():
        return seal(empty_home, environment.python, [], silent, None, rescan=True).digest

    environment.install("added", "Y = 3")
    first = image()
    py_compile.compile(source := environment.packages / "added/__init__.py")
    assert image() == first
    source.write_text("Y = 4")
    assert image() != first


def test_bad_settings_fail_the_start_and_name_the_cause(kernels, tmp_path):
    subprocess.run(["python", "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    cases = [
        ({"memroy": "1g"}, "'memroy' is not a setting. Did you mean 'memory'"),
        (
            {"manager": {"config": Config(SandboxProvisioner={"idle_timout": 5})}},
            "Did you mean 'idle_timeout'",
        ),
        ({"python": str(tmp_path / "bare")}, "lacks ipykernel"),
        ({"tools": ["no-such-tool"]}, "'no-such-tool' is not a program"),
    ]
    for settings, cause in cases:
        with pytest.raises(SandboxError, match=cause):
            kernels.start(**settings)


def test_a_kernelspec_wins_over_jupyters_configuration(kernels):
    config = Config(SandboxProvisioner={"memory": "1 GB", "disk": "5MiB"})
    profile = kernels.start(manager={"config": config}, memory="2g").control("info")["profile"]
    assert (profile["memory"], profile["disk"]) == (2 << 30, 5 << 20)


def test_a_planted_module_in_the_notebooks_folder_never_runs_on_the_host(kernels, folder, tmp_path):
    for name in ("json", "asyncio", "cellwall", "sitecustomize"):
        (folder / f"{name}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for wrapper in (None, []):
        assert kernels.start(wrapper=wrapper).value("1") == 1
    assert not (tmp_path / "ran").exists()
    subprocess.run(["python", "-m", "json"], cwd=folder, check=True)
    assert (tmp_path / "ran").exists()
