"""Requests and grants over REST."""

import secrets
from urllib.parse import urlsplit

import nbformat
import pytest

from server.rest import Sandbox

READ = "open('../data/x.csv').read()"


@pytest.fixture
def notebook(server):
    """In a project that has data and a secret."""
    project = server.root / secrets.token_hex(4)
    for name, text in {
        "pyproject.toml": "",
        "data/x.csv": "a,b",
        ".env": "KEY=1",
        "notebooks/n.ipynb": "",
    }.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    nbformat.write(nbformat.v4.new_notebook(), project / "notebooks/n.ipynb")
    return f"{project.name}/notebooks/n.ipynb"


@pytest.fixture
def outside(server):
    """A file that lies outside the server's root."""
    (path := server.folder / secrets.token_hex(4) / "x.csv").parent.mkdir()
    path.write_text("outside")
    return path


def opened(server, notebook):
    return Sandbox(server, server.ok("GET", f"sandboxes/{server.open(notebook)}"))


def fails(sandbox, code):
    return sandbox.run(code)[-1]["content"]["status"] == "error"


def asked(sandbox, code):
    (brief,) = sandbox.run(code)[-1]["cellwall"]["requests"]
    return f"{sandbox.path}/requests/{brief['id']}"


@pytest.mark.thorough
def test_a_request_is_answered_inherited_by_a_fork_and_withdrawn(server, notebook):
    sandbox = opened(server, notebook)
    path = asked(sandbox, f"kept = 1\n{READ}")
    (request,) = server.ok("GET", f"{sandbox.path}/requests")
    assert (request["kind"], request["subject"]) == ("read", sandbox.info["project"])
    assert server.refusal("POST", path, {"answer": "yes", "subject": "/other"}) == (403, "not_allowed")
    assert server.refusal("POST", path, {"answer": "maybe"}) == (400, "invalid_argument")
    denied = {"X-Deny": "read contents"}
    assert server.refusal("POST", path, {"answer": "yes"}, headers=denied) == (403, "forbidden")
    assert fails(sandbox, READ)

    grant = server.ok("POST", path, {"answer": "yes", "subject": request["subject"]})["grant"]
    assert (server.ok("GET", f"{sandbox.path}/grants"), grant["scope"]) == ([grant], "kernel")
    assert (sandbox.value(f"kept, {READ}"), sandbox.info["shares_project"]) == ("(1, 'a,b')", True)
    assert server.refusal("POST", path, {"answer": "yes"}) == (400, "invalid_argument")
    assert Sandbox(server, sandbox.post("fork")).value(READ) == "'a,b'"

    server.ok("DELETE", f"{sandbox.path}/grants/{grant['id']}")
    assert server.ok("POST", asked(sandbox, READ), {"answer": "no"}) == {"grant": None}
    assert server.ok("GET", f"{sandbox.path}/requests") == server.ok("GET", f"{sandbox.path}/grants") == []


def test_a_name_is_granted_only_below_the_servers_root(server, notebook, outside):
    sandbox = server.start(notebook=notebook, profile={"share": "project"})
    grants, secret = f"{sandbox.path}/grants", "open('../.env').read()"
    (sandbox.folder.parent / "link").symlink_to(outside.parent)
    for subject in (str(outside), f"../../{outside.parent.name}", "link"):
        for kind in ("read", "write"):
            assert server.refusal("POST", grants, {"kind": kind, "subject": subject}) == (403, "not_allowed")
    assert fails(sandbox, f"open({str(outside)!r})") and fails(sandbox, secret)
    denied = {"X-Deny": "write contents"}
    assert server.refusal("POST", grants, {"kind": "write", "subject": "data"}, headers=denied)[0] == 403
    server.ok("POST", grants, {"kind": "read", "subject": ".env"})
    assert sandbox.value(secret) == "'KEY=1'"
    assert server.ok("POST", grants, {"kind": "limit", "subject": "artifact_limit=1GiB"})["kind"] == "limit"


def test_a_program_cannot_leave_the_root_by_asking(server, notebook, outside):
    read = f"open({str(outside)!r}).read()"
    assert server.start().run(read)[-1]["cellwall"]["requests"] == []
    programs = server.start(profile={"ask": True})
    assert server.refusal("POST", asked(programs, read), {"answer": "yes"}) == (403, "not_allowed")
    assert fails(programs, read)
    persons = opened(server, notebook)
    server.ok("POST", asked(persons, read), {"answer": "yes"})
    assert persons.value(read) == "'outside'"


def test_a_project_above_the_root_is_not_a_callers_to_share(server):
    (marker := server.folder / "pyproject.toml").touch()
    try:
        for profile in ({"share": "project"}, {"writable": ["**"]}):
            order = {"notebook": server.notebook(), "profile": profile}
            assert server.refusal("POST", "sandboxes", order) == (403, "not_allowed")
    finally:
        marker.unlink()
    assert server.kernel_ids() == []
    assert server.refusal("POST", "sandboxes", {"profile": {"project": str(server.root)}})[0] == 400
    assert server.start(**order).info["profile"]["writable"] == ["**"]


def test_a_program_may_open_public_names_and_install_what_is_allowed(server, notebook):
    """No connection is tried, and no index is asked."""
    programs, persons = server.start(profile={"ask": True}), opened(server, notebook)
    near = {"kind": "network", "subject": "localhost:9"}
    assert server.refusal("POST", f"{programs.path}/grants", near) == (403, "not_allowed")
    pinned = near | {"subject": "db.invalid:9@127.0.0.1"}
    assert server.refusal("POST", f"{programs.path}/grants", pinned) == (403, "not_allowed")
    own_port = near | {"subject": f"127.0.0.1:{urlsplit(server.url).port}"}
    assert server.refusal("POST", f"{persons.path}/grants", own_port) == (403, "not_allowed")
    server.ok("POST", f"{persons.path}/grants", near)
    server.ok("POST", f"{programs.path}/grants", near | {"subject": "HTTPS://Api.Invalid/"})
    assert (persons.info["network"], programs.info["network"]) == (["127.0.0.1:9"], ["api.invalid:443"])
    packages = f"{programs.path}/packages"
    assert server.ok("POST", packages, {"requirements": ["traitlets"]}) == server.ok("GET", packages) == []
    assert server.refusal("POST", packages, {"requirements": ["./x.whl"]}) == (400, "invalid_argument")
    assert server.refusal("POST", packages, {"requirements": ["not-there"]}) == (403, "not_allowed")
    assert [each["subject"] for each in server.ok("GET", f"{programs.path}/requests")] == ["not-there"]


def test_a_person_may_trust_a_project_above_the_root_only_in_answer_to_a_card(server):
    (marker := server.folder / "pyproject.toml").touch()
    try:
        persons = opened(server, server.notebook())
        grants, trust = f"sandboxes/{persons.id}/grants", {"kind": "project", "subject": "."}
        assert server.refusal("POST", grants, trust) == (403, "not_allowed")
        asked(persons, f"open({str(marker)!r})")
        assert server.ok("POST", grants, trust)["subject"] == str(server.folder)
    finally:
        marker.unlink()
