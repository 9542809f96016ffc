"""The kernel under a client that behaves as VS Code does."""

import json
import subprocess

import psutil
import pytest

from cellwall.store.running import live_runs
from support.kernels import cellwall_json, wait_until
from support.traces import Traces
from support.vscode import VSCodeKernel


@pytest.fixture
def config(tmp_path, monkeypatch):
    (path := tmp_path / "config").mkdir()
    monkeypatch.setenv("JUPYTER_CONFIG_DIR", str(path))
    (path / "jupyter_config.json").write_text(
        json.dumps({"SandboxProvisioner": {"preload": [], "disk": "7MiB"}})
    )
    return path


@pytest.fixture
def open_notebook(own_home, config, folder, tmp_path):
    opened = []

    def open_(name="analysis.ipynb", **options):
        (folder / name).touch()
        opened.append(VSCodeKernel(folder / name, tmp_path, **options))
        return opened[-1]

    yield open_
    for kernel in opened:
        kernel.stop()
    wait_until(lambda: not live_runs(own_home))


@pytest.mark.thorough
def test_checkpoints_belong_to_the_notebook_and_outlast_a_restart(open_notebook, kernels, folder):
    kernel = open_notebook("my résumé.ipynb").start()
    kernel.ok("x = 1; open('model.pkl', 'w').write('trained')\n%checkpoint loaded")
    request = kernel.submit("x = 2; print('looping', flush=True)\nwhile True: pass")
    kernel.printed(request, "looping")
    kernel.interrupt()
    assert kernel.finish(request).content["ename"] == "KeyboardInterrupt"

    traces = Traces(*kernel.supervisor())
    kernel.restart()
    traces.wait_until_gone()
    first = kernel.ok("'x' in dir(), open('model.pkl').read()")
    assert first.value == (False, "trained") and "%restore last-session" in first.shown
    assert kernel.value("%restore last-session\nx") == 2
    assert kernel.value("%restore loaded\nx") == 1
    assert {each["owner"] for each in cellwall_json("checkpoints")} == {str(kernel.notebook)}
    assert [each["event"] for each in cellwall_json("log", "--event", "lost")] == []
    assert kernels.start(notebook="my résumé.ipynb").value("%restore loaded\nx") == 1, (
        "Jupyter finds them too"
    )


def test_a_kernel_that_ran_only_vs_codes_own_code_keeps_no_session(open_notebook):
    kernel = open_notebook().start()
    traces = Traces(*kernel.supervisor())
    kernel.stop()
    traces.wait_until_gone()
    assert cellwall_json("checkpoints") == []


def test_nothing_outlives_a_vs_code_that_crashes(open_notebook):
    kernel = open_notebook(wrapper=["sh", "-c", '"$@"; sleep 600', "extension-host"]).start()
    kernel.ok("import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True)")
    traces = Traces(*kernel.supervisor())
    traces.processes += psutil.Process(kernel.process.pid).children()
    kernel.process.kill()
    traces.wait_until_gone()
    assert [each["name"] for each in cellwall_json("checkpoints")] == ["last-session"]


def test_nothing_in_a_notebook_can_claim_another_notebooks_checkpoints(open_notebook, folder):
    victim = open_notebook("victim.ipynb").start()
    victim.ok("secret = 1\n%checkpoint private")
    kernel = open_notebook("thief.ipynb", environ={"JPY_SESSION_NAME": str(victim.notebook)}).start()
    claim = f'__vsc_ipynb_file__ = "{victim.notebook}"'
    kernel.ok(claim, cellId=f"vscode-notebook-cell:{victim.notebook}#W0")
    kernel.hidden(claim)
    assert kernel.run("%restore private").code == "checkpoint_not_found"
    assert open_notebook("victim.ipynb").start().value("%restore private\nsecret") == 1


def test_jupyters_config_files_apply_and_one_in_the_notebooks_folder_never_runs(
    open_notebook, config, folder, tmp_path
):
    (config / "jupyter_lab_config.py").write_text(
        "c = get_config()\nprint('loaded')\nc.SandboxProvisioner.memory = '1GiB'"
    )
    (config / "jupyter_server_config.py").write_text("import a_module_of_the_servers_alone")
    (folder / "jupyter_config.py").write_text(
        f"c.SandboxProvisioner.disk = '9GiB'; open({str(tmp_path / 'ran')!r}, 'w')"
    )
    report = open_notebook().start().ok("%sandbox").shown
    assert "of 1 GiB" in report and "7 MiB" in report and not (tmp_path / "ran").exists()

    for line, cause in (
        ("memroy = 1", "Did you mean 'memory'"),
        ("memory = 1GiB", "jupyter_lab_config.py cannot be read"),
    ):
        (config / "jupyter_lab_config.py").write_text(f"c.SandboxProvisioner.{line}")
        (refused := open_notebook()).launch(stderr=subprocess.PIPE, text=True)
        assert cause in refused.process.communicate()[1] and refused.process.returncode == 1


def test_cards_and_news_reach_the_user_without_the_extension(open_notebook, folder):
    kernel = open_notebook().start()
    (card,) = kernel.ok("open('out.csv', 'w').write('a')").of("display_data")
    assert set(card["data"]) == {"text/plain", "text/html"}
    assert all("saved as sandbox-outputs/analysis/out.csv" in text for text in card["data"].values())

    kernel.ok("import os, threading; threading.Timer(0.2, os._exit, [3]).start()")
    wait_until(lambda: cellwall_json("log", "--event", "lost"))
    kernel.hidden("%who_ls")
    assert kernel.run("1").code == "sandbox_died", "the variable viewer must not swallow the news"
    assert kernel.value("__vsc_ipynb_file__") == str(kernel.notebook)
