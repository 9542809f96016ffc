"""Pending changes over REST."""

import json
import secrets
from contextlib import closing

import pytest
import websocket

from cellwall_server.events import SCHEMA_ID
from server.rest import Sandbox, running_server
from support.kernels import PATIENCE, wait_until


def write(sandbox, name, text="x"):
    code = (
        f"import pathlib; p = pathlib.Path({name!r}); p.parent.mkdir(exist_ok=True); p.write_text({text!r})"
    )
    assert sandbox.value(code) == str(len(text))


def listed(sandbox, **query):
    return sandbox.server.ok("GET", f"{sandbox.path}/changes", params=query)


def paths(sandbox, **query):
    return [each["path"] for each in listed(sandbox, **query)]


def diff(sandbox, **query):
    return sandbox.server.ok("GET", f"{sandbox.path}/changes/diff", params=query)["diff"]


@pytest.fixture
def program(server):
    """A remote program's sandbox, which sees none of the root folder."""
    yield (started := server.start(program=True, profile={"preload": []}))
    server.ok("DELETE", started.path)


def test_changes_are_listed_compared_applied_reverted_and_discarded(server, sandbox):
    (rows := sandbox.folder / "rows.csv").write_text("a\n")
    write(sandbox, "rows.csv", "b\n")
    write(sandbox, "util.py")
    first, second = listed(sandbox)
    assert (first["kind"], first["notebook"], first["cell"]) == ("modified", sandbox.notebook, 1)
    assert server.root / first["destination"] == rows and second["active"] == "code"
    assert (sandbox.info["changes"], sandbox.info["has_own_changes"]) == (2, False)
    assert paths(sandbox, path="util.py") == ["util.py"]
    assert "-a\n+b\n" in diff(sandbox) and "+b" not in diff(sandbox, path="util.py")

    outcome = sandbox.post("changes/apply")
    assert (outcome["applied"], outcome["waiting"][0]["path"]) == (["rows.csv"], "util.py")
    assert rows.read_text() == "b\n" and not (sandbox.folder / "util.py").exists()
    assert sandbox.post("changes/revert") == {"reverted": ["rows.csv"]} and rows.read_text() == "a\n"
    assert sandbox.post("changes/discard", paths=["rows.csv"]) == {"discarded": ["rows.csv"]}
    assert sandbox.post("changes/apply", all=True)["applied"] == ["util.py"]
    assert sandbox.value("open('rows.csv').read()") == r"'a\n'" and listed(sandbox) == []


def test_a_bad_order_changes_nothing(server, sandbox):
    write(sandbox, "a.csv")
    for action in ("apply", "discard"):
        for chosen in ([], "a.csv", [3], ["../a.csv"], ["a\0"]):
            route = f"{sandbox.path}/changes/{action}"
            assert server.refusal("POST", route, {"paths": chosen}) == (400, "invalid_argument")
        assert server.refusal("POST", route, {"paths": ["b.csv"]}) == (404, "file_not_found")
    sandbox.post("changes/apply")
    route = f"{sandbox.path}/changes/revert"
    assert server.refusal("POST", route, {"paths": ["b.csv"]}) == (400, "invalid_argument")
    assert (sandbox.folder / "a.csv").exists()


def test_deciding_needs_the_rights_of_a_write_grant(server, sandbox):
    write(sandbox, "a.csv")
    for action in ("apply", "discard", "revert"):
        for denied in ("write contents", "read contents", "execute kernels"):
            route, headers = f"{sandbox.path}/changes/{action}", {"X-Deny": denied}
            assert server.refusal("POST", route, headers=headers) == (403, "forbidden")
    assert paths(sandbox) == ["a.csv"] and not (sandbox.folder / "a.csv").exists()


def test_a_remote_program_neither_reads_nor_writes_the_root_unless_the_policy_allows(server, program):
    (private := server.root / secrets.token_hex(4)).mkdir()
    (private / "pyvenv.cfg").write_text("")
    (private / "pay.csv").write_text("canary\n")
    for name in ("pay.csv", "new.csv"):
        write(program, f"{private.name}/{name}")
    # A path that the host has is answered as one that it lacks.
    taken, free = listed(program)
    assert taken | dict.fromkeys(["path", "destination", "cell", "cell_id"]) == free | dict.fromkeys(
        ["path", "destination", "cell", "cell_id"]
    )
    assert taken["active"] is None
    new = {"paths": [f"{private.name}/new.csv"]}
    for method, action, body in (("GET", "diff", None), ("POST", "apply", new), ("POST", "revert", None)):
        assert server.refusal(method, f"{program.path}/changes/{action}", body) == (403, "not_allowed")
    assert not (private / "new.csv").exists()

    server.policy(remote_grants=["read", "write"])  # The control.
    assert listed(program)[0]["active"] == "part of a Python environment" and "+x" in diff(program)
    assert program.post("changes/apply", **new)["applied"] == new["paths"]
    assert (private / "new.csv").exists() and (private / "pay.csv").read_text() == "canary\n"


def test_the_stronger_grant_covers_code_and_stays_below_the_root(server, sandbox):
    write(sandbox, "src/util.py")
    outside = {"kind": "write", "subject": f"all:{server.folder}"}
    response = server.send("POST", f"{sandbox.path}/grants", outside)
    assert response.status_code == 403 and "outside the server's root" in response.text
    sandbox.post("grants", kind="write", subject="src")
    assert paths(sandbox) == ["src/util.py"]
    assert sandbox.post("grants", kind="write", subject="all:src")["subject"] == f"all:{sandbox.folder}/src"
    assert (sandbox.folder / "src/util.py").exists()


def test_a_project_that_reaches_above_the_root_is_changed_only_below_it(tmp_path):
    (tmp_path / "pyproject.toml").write_text("")
    (tmp_path / "data").mkdir()
    for name in ("x.csv", "moved.csv"):
        (tmp_path / "data" / name).write_text("canary\n")
    with running_server(tmp_path) as server:
        sandbox = Sandbox(server, server.ok("GET", f"sandboxes/{server.open(server.notebook())}"))
        (request,) = sandbox.run("open('../../data/x.csv').read()")[-1]["cellwall"]["requests"]
        sandbox.post(f"requests/{request['id']}", answer="yes")
        write(sandbox, "../../data/x.csv")
        assert sandbox.post("changes/apply") == {"applied": [], "waiting": []} and diff(sandbox) == ""
        write(sandbox, "a.csv")
        above, below = listed(sandbox)
        assert above["destination"] is None and "canary" not in diff(sandbox)
        assert sandbox.post("changes/apply", all=True)["applied"] == [below["path"]]
        for action in ("apply", "discard"):
            for path in ("data/x.csv", "", "root/../data", str(tmp_path)):
                route = f"{sandbox.path}/changes/{action}"
                assert server.refusal("POST", route, {"paths": [path]}) == (403, "not_allowed")
        assert server.refusal("POST", f"{sandbox.path}/changes/revert") == (403, "not_allowed")

        sandbox.value("import os; os.rename('../../data/moved.csv', 'moved.csv'); 1")
        for method, action in (("POST", "apply"), ("GET", "diff")):
            assert server.refusal(method, f"{sandbox.path}/changes/{action}") == (403, "not_allowed")
        assert {each.read_text() for each in (tmp_path / "data").iterdir()} == {"canary\n"}
        assert len(listed(sandbox)) == 2 and (sandbox.folder / "a.csv").exists()


def test_pages_hear_how_many_changes_there_are_and_no_path(server):
    url = f"ws{server.url.removeprefix('http')}api/events/subscribe"
    options = {"header": server.authorization, "timeout": PATIENCE, "http_no_proxy": ["127.0.0.1"]}
    with closing(websocket.create_connection(url, **options)) as bus:
        sandbox = server.start(notebook=server.notebook())
        write(sandbox, "hunter2.csv")
        wait_until(lambda: sandbox.info["changes"])
        for action in ("apply", "revert", "discard"):
            sandbox.post(f"changes/{action}")
        events = []
        while not events or events[-1]["event"] != "discarded":
            event = json.loads(bus.recv())
            events += [event] * (event["schema_id"] == SCHEMA_ID and event["sandbox"] == sandbox.id)
    told = [(each["event"], each.get("count")) for each in events]
    assert {("changes", 1), ("changes", 0), ("applied", 1), ("reverted", 1), ("discarded", 1)} <= set(told)
    assert "hunter2" not in json.dumps(events)


def test_only_the_version_that_the_disk_has_is_said_to_be_saved(server, sandbox):
    for text in "123":
        write(sandbox, "model.pkl", text)
    digests = [each["sha256"] for each in server.ok("GET", f"{sandbox.path}/artifacts")]
    query, place = {"notebook": sandbox.notebook}, f"{sandbox.folder.name}/model.pkl"

    def saved():
        return [server.ok("GET", f"artifacts/{each}/preview", params=query)["saved_as"] for each in digests]

    assert saved() == [None, None, None]
    sandbox.post("changes/apply", paths=["model.pkl"])
    assert saved() == [None, None, place]
    for digest in digests[1::-1]:
        server.ok("POST", f"artifacts/{digest}/save", query | {"overwrite": True, "keep_folders": True})
    assert saved() == [place, None, None]
    (sandbox.folder / "model.pkl").write_text("4")
    assert saved() == [None, None, None]
