"""Checkpoints over REST, and across a stop of the server."""

import pytest

from server.rest import Sandbox, running_server
from support.kernels import STOCK, wait_until


def test_a_checkpoint_is_restored_and_the_restore_undone(server, sandbox):
    sandbox.run("x = 1")
    saved = sandbox.post("checkpoints", name="loaded")
    assert (saved["notebook"], saved["after_cell"], saved["after_code"]) == (sandbox.notebook, 1, "x = 1")
    sandbox.run("x = 2")
    assert sandbox.post("restore", checkpoint="loaded") == {"checkpoint": saved, "can_undo": True}
    assert sandbox.value("x") == "1"
    sandbox.post("restore", checkpoint="before-restore", undo=False)
    assert sandbox.value("x") == "2"
    refused = server.refusal("POST", f"{sandbox.path}/restore", {"checkpoint": "absent"})
    assert refused == (404, "checkpoint_not_found")


@pytest.mark.thorough
def test_a_servers_kernel_takes_steps_that_are_undone_named_and_forked(server, sandbox):
    def steps():
        return server.ok("GET", f"{sandbox.path}/steps")

    for value in (1, 2):
        sandbox.run(f"x = {value}; open('x.csv', 'w').write('{value}')")
        wait_until(lambda: steps()[-1]["undo"] == 0)
    _, first, second = steps()
    undone = sandbox.post("undo")
    assert (undone["step"]["id"], undone["not_undone"][0].endswith("/x.csv")) == (first["id"], True)
    assert server.refusal("POST", f"{sandbox.path}/undo", {"n": 9}) == (404, "step_not_found")
    assert server.refusal("POST", f"{sandbox.path}/undo", {"n": 0}) == (400, "invalid_argument")
    assert sandbox.post("redo")["step"]["id"] == second["id"]
    assert sandbox.post(f"steps/{first['id']}/checkpoint", name="one")["after_cell"] == 1
    assert Sandbox(server, sandbox.post("fork", checkpoint=first["id"])).value("x") == "1"
    assert sandbox.value("x") == "2"


def test_checkpoints_are_listed_renamed_and_deleted_with_no_kernel(server, sandbox):
    sandbox.run("x = 1")
    named, unnamed = sandbox.post("checkpoints", name="one"), sandbox.post("checkpoints")
    server.ok("DELETE", sandbox.path)
    mine, path = {"notebook": sandbox.notebook}, f"checkpoints/{unnamed['id']}"
    assert server.ok("GET", "checkpoints", params=mine) == [named, unnamed]
    assert server.ok("GET", "checkpoints", params={"notebook": server.notebook()}) == []
    assert named in server.ok("GET", "checkpoints")

    assert server.refusal("PATCH", path, {"name": "one"}) == (409, "conflict")
    for name in ("last-session", "a/b", "", "\0"):
        assert server.refusal("PATCH", path, {"name": name}) == (400, "invalid_argument")
    renamed = server.ok("PATCH", path, {"name": "<b>Größe"})
    assert (unnamed["kind"], renamed["kind"]) == ("automatic", "named")
    assert server.refusal("DELETE", "checkpoints/one") == (404, "checkpoint_not_found")
    server.ok("DELETE", f"checkpoints/{named['id']}")
    assert server.ok("GET", "checkpoints", params=mine) == [server.ok("GET", path)] == [renamed]
    assert server.start(notebook=sandbox.notebook, checkpoint=renamed["name"]).value("x") == "1"


@pytest.mark.thorough
def test_what_is_stored_follows_a_renamed_notebook_or_folder(server, sandbox):
    def stored(notebook):
        checkpoints, artifacts = (
            server.ok("GET", route, params={"notebook": notebook}) for route in ("checkpoints", "artifacts")
        )
        return [each["name"] for each in checkpoints] + [each["path"] for each in artifacts]

    def rename(old, new):
        assert server.jupyter("PATCH", f"api/contents/{old}", json={"path": new}).ok

    first, folder = sandbox.notebook, sandbox.folder.name
    sandbox.run("x = 1; open('out.txt', 'w').write('a')\n%checkpoint one")
    sandbox.run("x = 2\n%hibernate")
    rename(first, second := f"{folder}/second.ipynb")
    wait_until(lambda: stored(second) == ["one", "out.txt"] and stored(first) == [])
    assert (sandbox.info["notebook"], sandbox.info["state"]) == (second, "hibernated")
    assert sandbox.value("x") == "2"
    assert sandbox.value("%restore one\nx") == "1"

    sandbox.run("x = 3\n%hibernate")
    server.ok("DELETE", sandbox.path)
    rename(folder, f"{folder}-moved")
    third = f"{folder}-moved/second.ipynb"
    wait_until(lambda: stored(third) == ["one", "before-restore", "last-session", "out.txt"])
    resumed = server.start(notebook=third, checkpoint="last-session")
    assert [line["type"] for line in resumed.run("assert x == 3")] == ["execute_reply"]


@pytest.mark.thorough
def test_a_deleted_notebooks_checkpoints_are_marked_and_never_inherited(server, sandbox):
    def names(notebook):
        return [each["name"] for each in server.ok("GET", "checkpoints", params={"notebook": notebook})]

    path, folder = sandbox.notebook, sandbox.folder
    sandbox.run("x = 'deleted'; open('out.txt', 'w').write(x)\n%checkpoint old\n%hibernate")
    server.ok("DELETE", sandbox.path)
    (old,) = [
        each for each in server.ok("GET", "checkpoints", params={"notebook": path}) if each["name"] == "old"
    ]
    contents = server.jupyter("GET", f"api/contents/{path}").json()
    assert server.jupyter("DELETE", f"api/contents/{path}").ok
    assert server.jupyter("PUT", f"api/contents/{path}", json=contents).ok
    assert names(path) == server.ok("GET", "artifacts", params={"notebook": path}) == []
    assert server.ok("GET", f"checkpoints/{old['id']}")["notebook_deleted"]

    successor = server.start(notebook=path)
    assert "last-session" not in str(successor.run("x = 'successor'\n%checkpoint new"))
    fork = Sandbox(server, successor.post("fork"))
    fork.run("%checkpoint forked")
    server.ok("DELETE", fork.path)
    assert server.jupyter("DELETE", f"api/contents/{fork.notebook}").ok
    again = Sandbox(server, successor.post("fork"))
    assert again.notebook == fork.notebook and names(again.notebook) == []

    again.run("%checkpoint own")
    server.ok("DELETE", successor.path)
    assert server.jupyter("DELETE", f"api/contents/{path}").ok
    assert server.jupyter("PATCH", f"api/contents/{again.notebook}", json={"path": path}).ok
    assert names(path) == ["own"]
    again.post("restore", checkpoint=old["id"])
    assert again.value("x") == "'deleted'" and (folder / "sandbox-outputs/analysis/out.txt").exists()


@pytest.mark.thorough
def test_a_running_kernel_follows_its_folder_through_a_restart(server, sandbox):
    (sandbox.folder / "in.csv").write_text("input")
    sandbox.run("x = 1; open('out.txt', 'w').write('a')\n%checkpoint one")
    old = sandbox.folder.name
    assert server.jupyter("PATCH", f"api/contents/{old}", json={"path": f"{old}-moved"}).ok
    assert sandbox.value("open('out.txt', 'w').write('b'); open('in.csv').read()") == "'input'"
    assert (server.root / f"{old}-moved/sandbox-outputs/analysis/out.txt").read_text() == "b"
    assert server.jupyter("POST", f"api/kernels/{sandbox.id}/restart").ok
    assert sandbox.info["notebook"] == f"{old}-moved/analysis.ipynb"
    assert sandbox.value("%restore one\nx, open('in.csv').read()") == "(1, 'input')"


@pytest.mark.thorough
def test_a_stopping_server_keeps_each_used_kernel(own_home, tmp_path):
    with running_server(tmp_path) as server:
        idle, asleep, busy, unused, closed = (
            Sandbox(server, server.ok("GET", f"sandboxes/{server.open(server.notebook())}")) for _ in range(5)
        )
        server.open(server.notebook(), STOCK)
        idle.run("x = 'idle'")
        asleep.run("x = 'asleep'\n%hibernate")
        closed.run("x = 'closed'")
        server.ok("DELETE", closed.path)
        with busy.running("import time; x = 'busy'; print(x, flush=True); time.sleep(600)") as lines:
            next(lines)
            server.process.terminate()
            assert server.process.wait() == 0
    with running_server(tmp_path) as server:
        kept = {
            each["notebook"] for each in server.ok("GET", "checkpoints") if each["name"] == "last-session"
        }
        assert kept == {idle.notebook, asleep.notebook, busy.notebook}
        assert unused.notebook not in kept
        for old, value in ((idle, "'idle'"), (asleep, "'asleep'"), (busy, "'busy'")):
            assert server.start(notebook=old.notebook, checkpoint="last-session").value("x") == value
