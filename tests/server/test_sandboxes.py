"""Starting, running, forking and stopping sandboxes over REST."""

import os

import pytest
from jupyter_client.kernelspec import KernelSpecManager

import cellwall
from cellwall.store.home import Home
from cellwall.store.running import live_runs
from server.rest import Sandbox, running_server
from support.kernels import STOCK, wait_until
from support.kernels import cellwall as command


def test_a_sandbox_is_a_kernel_of_the_server_and_sees_none_of_its_files(server):
    (server.root / "private.csv").write_text("a\n")
    response = server.send("POST", "sandboxes", {"profile": {"memory": "1GiB", "env": {"KEY": "hunter2"}}})
    sandbox = Sandbox(server, response.json())
    assert response.status_code == 201
    assert response.headers["Location"] == f"/user/ada/cellwall/v1/{sandbox.path}"
    assert server.kernel_ids() == [sandbox.id]
    assert sandbox.value("import os; os.listdir(), os.environ['KEY']") == "([], 'hunter2')"
    listing = server.send("GET", "sandboxes")
    assert sandbox.id in [each["id"] for each in listing.json()]
    assert "hunter2" not in listing.text

    assert server.jupyter("POST", f"api/kernels/{sandbox.id}/restart").ok
    assert sandbox.info["profile"]["memory"] == 1 << 30
    server.ok("DELETE", sandbox.path)
    assert server.kernel_ids() == []
    assert server.refusal("GET", sandbox.path) == (404, "sandbox_not_found")


def test_a_notebook_gets_one_session_which_ends_with_the_sandbox(server):
    notebook = server.notebook("Größe 1.ipynb")
    (server.root / notebook).with_name("data.csv").write_text("a\n")
    sandbox = server.start(notebook=notebook)
    assert (sandbox.notebook, sandbox.value("open('data.csv').read()")) == (notebook, r"'a\n'")
    assert server.open(notebook) == sandbox.id
    assert server.refusal("POST", "sandboxes", {"notebook": notebook}) == (409, "conflict")
    server.ok("DELETE", sandbox.path)
    assert server.jupyter("GET", "api/sessions").json() == []


@pytest.mark.parametrize(
    ("order", "status", "said"),
    [
        ({"kernel_name": STOCK}, 400, "not sandboxed"),
        ({"kernel_name": "absent"}, 400, "no kernel"),
        ({"notebook": "../outside.ipynb"}, 400, "root folder"),
        ({"notebook": "absent.ipynb"}, 404, "no notebook"),
        ({"profile": {"memroy": "1g"}}, 400, "Did you mean 'memory'"),
        ({"profile": {"mounts": {"/data": "/usr/share"}}}, 400, "Only a kernelspec"),
        ({"profile": {"python": "/bin/true"}}, 400, "Only a kernelspec"),
        ({"checkpoint": "absent"}, 404, "no checkpoint"),
    ],
)
def test_a_start_that_fails_says_why_and_leaves_no_kernel(server, order, status, said):
    response = server.send("POST", "sandboxes", order)
    assert response.status_code == status
    assert said in response.json()["error"]["message"]
    assert server.kernel_ids() == []


def test_ceilings_bind_every_route(server):
    server.policy(ceilings={"memory": "1GiB", "idle_timeout": "1h", "cell_timeout": "1m"})
    assert server.refusal("POST", "sandboxes", {"profile": {"memory": "2GiB"}}) == (400, "invalid_argument")
    sandbox = server.start()
    assert sandbox.info["profile"]["memory"] == 1 << 30
    for timeout in ("2h", None):
        assert server.refusal("PATCH", sandbox.path, {"idle_timeout": timeout}) == (400, "invalid_argument")
    endless = {"code": "1", "timeout": "none"}
    assert server.refusal("POST", f"{sandbox.path}/execute", endless) == (400, "invalid_argument")
    assert server.ok("PATCH", sandbox.path, {"idle_timeout": "30m"})["profile"]["idle_timeout"] == 1800


def test_output_streams_while_the_server_answers_others(server, sandbox):
    with sandbox.running("import time\nprint('begun', flush=True)\ntime.sleep(600)") as lines:
        assert next(lines)["content"]["text"].startswith("begun")
        assert sandbox.info["state"] == "busy"
        sandbox.post("interrupt")
        last = list(lines)[-1]
    assert (last["type"], last["content"]["ename"]) == ("execute_reply", "KeyboardInterrupt")


def test_a_cell_ends_with_its_timeout_its_client_or_its_sandbox(server, sandbox):
    *_, shown, last = sandbox.run("import time; kept = 1; time.sleep(600)", timeout="1s")
    assert (shown["type"], last["cellwall"]["error"]["code"]) == ("error", "cell_timeout")
    with sandbox.running("print(1, flush=True); time.sleep(600)") as lines:
        next(lines)
    assert sandbox.value("kept") == "1"
    with sandbox.running("print(1, flush=True); time.sleep(600)") as lines:
        next(lines)
        os.kill(supervisor_pid(sandbox), 9)
        assert list(lines)[-1]["error"]["code"] == "sandbox_died"
    # Jupyter restarts the kernel, and would fail a shutdown that came in the middle of that.
    wait_until(lambda: server.send("GET", sandbox.path).ok)
    assert sandbox.value("import time; time.sleep(0.5); 'kept' in dir()") == "False"


def supervisor_pid(sandbox):
    return next(each.pid for each in live_runs(Home.current()).values() if each.id == sandbox.id)


def test_looking_does_not_wake_and_running_does(server, sandbox):
    sandbox.run("x = 1")
    assert sandbox.post("hibernate")["state"] == "hibernated"
    for path in ("sandboxes", f"{sandbox.path}/checkpoints", f"{sandbox.path}/artifacts"):
        server.ok("GET", path)
    assert (sandbox.info["state"], sandbox.info["memory_used"]) == ("hibernated", 0)
    assert sandbox.value("x") == "1"


def test_files_go_in_and_out(server, sandbox):
    data, files = os.urandom(9 << 20), f"{sandbox.path}/files"
    server.ok("PUT", f"{files}/deep/Größe 100%25.html", data=data)
    response = server.send("GET", f"{files}/deep/Größe 100%25.html")
    assert response.content == data
    assert response.headers["Content-Disposition"].startswith("attachment;")
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    with server.send("GET", f"{files}/deep/Größe 100%25.html", stream=True) as abandoned:
        assert next(abandoned.iter_content(8)) == data[:8]
    assert [each["name"] for each in server.ok("GET", f"{files}/deep")] == ["Größe 100%.html"]
    assert "deep" in [each["name"] for each in server.ok("GET", files)]
    assert not (sandbox.folder / "deep").exists()
    server.ok("DELETE", f"{files}/deep")
    assert server.refusal("GET", f"{files}/deep") == (404, "file_not_found")
    assert server.refusal("DELETE", files) == (400, "invalid_argument")
    (outside := server.folder / "outside.txt").write_text("the host's")
    assert server.refusal("GET", f"{files}/{str(outside).replace('/', '%2F')}") == (404, "file_not_found")


@pytest.mark.thorough
def test_a_fork_has_a_copy_of_the_notebook_and_a_state_of_its_own(server, sandbox):
    sandbox.run("x = 1\n%checkpoint one")
    sandbox.run("x = 2")
    old, new = (Sandbox(server, sandbox.post("fork", **order)) for order in ({"checkpoint": "one"}, {}))
    assert [each.notebook.split("/")[1] for each in (old, new)] == [
        "analysis-fork.ipynb",
        "analysis-fork1.ipynb",
    ]
    assert server.open(old.notebook) == old.id
    assert (old.value("x"), new.value("x += 10; x"), sandbox.value("x")) == ("1", "12", "2")
    assert server.ok("GET", f"{old.path}/checkpoints") == []
    refused = server.refusal("POST", f"{sandbox.path}/fork", {"checkpoint": "absent"})
    assert refused == (404, "checkpoint_not_found")


@pytest.mark.thorough
def test_a_fork_with_no_notebook_keeps_the_limits_and_shares_the_checkpoints(server):
    parent = server.start(profile={"memory": "1GiB"})
    parent.run("x = 1\n%checkpoint one")
    fork = Sandbox(server, parent.post("fork", checkpoint="one"))
    assert (fork.value("x"), fork.info["profile"]["memory"]) == ("1", 1 << 30)
    assert [each["name"] for each in server.ok("GET", f"{fork.path}/checkpoints")] == ["one"]


def test_another_programs_kernel_is_listed_and_forked_but_not_stopped(server, kernel):
    kernel.ok("x = 5")
    theirs = Sandbox(server, server.ok("GET", f"sandboxes/{kernel.id}"))
    assert (theirs.info["started_by"], theirs.notebook) == ("other_jupyter", None)
    assert Sandbox(server, theirs.post("fork")).value("x") == "5"
    assert server.refusal("DELETE", theirs.path) == (409, "conflict")


def test_a_sandbox_of_the_sdk_is_put_to_sleep_and_stopped(server):
    with cellwall.Sandbox.create() as created:
        theirs = Sandbox(server, server.ok("GET", f"sandboxes/{created.sandbox_id}"))
        assert (theirs.post("hibernate")["state"], theirs.info["started_by"]) == ("hibernated", "program")
        server.ok("DELETE", theirs.path)
        wait_until(lambda: theirs.id not in [each["id"] for each in server.ok("GET", "sandboxes")])


def test_an_installed_kernelspec_can_be_started_and_has_the_icon(server):
    command("install", "--name", "for-rest", "--memory", "1GiB")
    try:
        assert server.start(kernel_name="for-rest").info["profile"]["memory"] == 1 << 30
        assert "logo-svg" in server.jupyter("GET", "api/kernelspecs/for-rest").json()["resources"]
    finally:
        KernelSpecManager().remove_kernel_spec("for-rest")


@pytest.mark.thorough
def test_a_full_house_answers_429(own_home, tmp_path):
    with running_server(tmp_path, "--MappingKernelManager.use_pending_kernels=True") as server:
        server.policy(max_sandboxes=1)
        asleep = server.start(notebook=server.notebook())
        asleep.run("x = 1\n%checkpoint one\n%hibernate")
        awake = server.start()
        for path, body in (
            ("sandboxes", {}),
            (f"{asleep.path}/execute", {"code": "x"}),
            (f"{asleep.path}/fork", {"checkpoint": "one"}),
        ):
            response = server.send("POST", path, body)
            assert (response.status_code, response.json()["error"]["code"]) == (429, "too_many_sandboxes")
            assert int(response.headers["Retry-After"]) > 0
        assert [each.name for each in asleep.folder.glob("*.ipynb")] == ["analysis.ipynb"]
        server.ok("DELETE", awake.path)
        wait_until(lambda: server.kernel_ids() == [asleep.id])
        assert asleep.value("x") == "1"
