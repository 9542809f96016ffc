"""What a release stored opens whole after an upgrade to today's code, and after its clean-up."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from datetime import date
from types import SimpleNamespace

import nbformat
import pytest
import yaml

from cellwall import Sandbox, SandboxError
from cellwall.backends.gvisor.runtime import current_runtime
from cellwall.store.home import Home
from releases.history import CHECKOUT, EXPLAINED, RELEASES
from releases.installation import Installation
from releases.store import NOTEBOOKS
from releases.surface import Surface
from server.rest import running_server

POLICY = {
    "max_sandboxes": 8,
    "storage_quota": "50GiB",
    "retention": "30 days",
    "audit_quota": "64MiB",
    "ceilings": {"memory": "2GiB", "cell_timeout": "1h"},
}
LISTINGS = ("checkpoints", "artifacts", "log")
# The first release cannot start a sandbox with a runsc of this date or later.
TOO_NEW_FOR_THE_FIRST = date(2025, 5, 1)

pytestmark = pytest.mark.timeout(900)


def use_release(machine, release, runsc):
    machine.install(release.wheel)
    (machine.folder / "config/cellwall_config.json").write_text(json.dumps({"Policy": POLICY}))
    for name in (*NOTEBOOKS, "other.ipynb"):
        nbformat.write(nbformat.v4.new_notebook(), machine.project / name)
    (machine.project / "input.csv").write_text("a,b\n1,2\n")
    is_too_new = release.commit == RELEASES[0] and (runsc.released or date.max) >= TOO_NEW_FOR_THE_FIRST
    machine.run("cellwall", "setup", "--runsc", "debian" if is_too_new else "path")
    flags = ["--python", machine.python, "--memory", "1GiB", "--env", "TEAM=blue", "--share", "*.csv"]
    machine.run("cellwall", "install", "--name", "team", *flags)
    return machine.run_program("store")


@pytest.fixture(scope="module")
def upgraded(release, tmp_path_factory):
    runsc = current_runtime(Home.current())
    machine = Installation(tmp_path_factory.mktemp("upgrade"), runsc.path)
    try:
        stored = use_release(machine, release, runsc)
        surface = Surface(**machine.run_program("observe", cwd=machine.folder / "scripts"))
        before = {name: machine.listed(name) for name in LISTINGS}
        # Only the checkpoint has this file now.
        (machine.project / "input.csv").unlink()
        machine.install("--editable", CHECKOUT)
        first = {name: machine.listed(name) for name in LISTINGS}
        machine.run("cellwall", "setup")
        machine.run("cellwall", "gc")
        cleaned = {name: machine.listed(name) for name in LISTINGS}
        yield SimpleNamespace(
            machine=machine, stored=stored, surface=surface, before=before, after=[first, cleaned]
        )
    finally:
        shutil.rmtree(machine.folder, ignore_errors=True)


@pytest.fixture
def machine(upgraded, monkeypatch):
    for name, value in upgraded.machine.environ.items():
        monkeypatch.setenv(name, value)
    return upgraded.machine


def assert_alive(kernel):
    """All that `store.STATE` made still works."""
    assert kernel.value("questions.put(21); answers.get(timeout=60)") == 42
    assert kernel.value("child.stdin.write(b'echo\\n'); child.stdout.readline()") == b"echo\n"
    assert kernel.value("held.tell(), os.pread(held.fileno(), 99, 0)") == (4, b"a,b\n1,2\n")
    files = "[open(name).read() for name in ('/tmp/scratch', 'models/fit.py', 'result.csv')]"
    assert kernel.value(files) == ["outside the workspace", "slope = 2", "version,1"]
    model, value = kernel.value("slider.model_id, slider.value")
    assert model in kernel.ask("comm_info_request")["comms"]
    move = {"comm_id": model, "data": {"method": "update", "state": {"value": value + 1}, "buffer_paths": []}}
    kernel.finish(kernel.send("comm_msg", move), replied=False)
    assert kernel.value("moves[-1]") == value + 1


@pytest.mark.parametrize("name", LISTINGS)
def test_every_record_is_listed_as_the_release_listed_it(upgraded, name):
    before = upgraded.before[name]
    assert len(before) >= 3
    for listings in upgraded.after:
        assert len(listings[name]) == len(before)
        for old, new in zip(before, listings[name], strict=True):
            # What a checkpoint's size counts is a result, which may be corrected.
            keys = old.keys() - ({"size"} if name == "checkpoints" else set())
            assert {key: new.get(key) for key in keys} == {key: old[key] for key in keys}


def test_a_named_checkpoint_runs_on_and_is_saved_and_restored_again(machine):
    with machine.kernel("analysis.ipynb") as kernel:
        assert "loaded" in kernel.ok("%checkpoints").shown
        kernel.ok("%restore loaded")
        assert kernel.value("totals, slider.value") == ([1, 2, 3], 7)
        assert_alive(kernel)
        written = kernel.ok("totals.append(4); open('later.csv', 'w').write('new')")
        assert written.artifacts == ["later.csv"]
        (machine.project / "added.csv").write_text("from the host")
        assert kernel.value("open('added.csv').read()") == "from the host"
        request = kernel.submit("print('waiting', flush=True); threading.Event().wait()")
        kernel.printed(request, "waiting")
        kernel.ask("interrupt_request", channel="control")
        assert kernel.finish(request).content["ename"] == "KeyboardInterrupt"
        for magic in ("%sandbox", "%artifacts", "%artifacts verify", "%hibernate", "%checkpoint again"):
            assert kernel.ok(magic).shown
    machine.run("cellwall", "gc")
    with machine.kernel("analysis.ipynb") as kernel:
        kernel.ok("%restore again")
        assert kernel.value("totals, slider.value, open('later.csv').read()") == ([1, 2, 3, 4], 8, "new")
        assert_alive(kernel)
        kernel.ok("%restore loaded")
        assert kernel.value("totals") == [1, 2, 3]


def test_the_last_session_is_offered_to_its_notebook_and_resumes(machine):
    with machine.kernel("draft.ipynb") as kernel:
        first = kernel.ok("1")
        assert "last-session" in first.stderr + first.shown
        kernel.ok("%restore last-session")
        assert kernel.value("draft, open('draft.txt').read()") == ("unsaved", "unsaved")
        # The export is still known as Cellwall's own, so it may be replaced.
        kernel.ok("open('draft.txt', 'w').write('edited')")
    assert (machine.project / "sandbox-outputs/draft/draft.txt").read_text() == "edited"


def test_a_programs_checkpoint_starts_a_sandbox_that_serves_every_call(machine, upgraded):
    with Sandbox.create(upgraded.stored["checkpoint"], python=machine.python) as sandbox:
        sandbox.files.write("notes/a.txt", "one")
        sandbox.files.rename("notes/a.txt", "notes/b.txt")
        assert [each.name for each in sandbox.files.list("notes")] == ["b.txt"]
        assert sandbox.commands.run("cat notes/b.txt").stdout == sandbox.files.read("notes/b.txt") == "one"
        assert sandbox.call(lambda number: number + 1, 1) == 2
        (fork,) = sandbox.fork()
        with fork:
            assert fork.run_code("agent").text == "'ready'"


def test_a_call_brings_cloudpickle_to_a_guest_that_has_none(machine, upgraded):
    @dataclass
    class Order:
        count: int

    with Sandbox.create(upgraded.stored["checkpoint"], python=machine.python) as sandbox:
        assert sandbox.call(lambda order: order.count * POLICY["max_sandboxes"], Order(2)) == 16
        assert sandbox.run_code("import cloudpickle").error.name == "ModuleNotFoundError"


def test_every_version_of_an_artifact_can_be_saved(machine, tmp_path):
    versions = machine.listed("artifacts", "--notebook", "analysis.ipynb")
    for path, contents in (
        ("result.csv", b"version,1"),
        ("result.csv", b"version,2"),
        ("models/fit.py", b"slope = 2"),
    ):
        digest = hashlib.sha256(contents).hexdigest()
        assert (path, digest) in [(each["path"], each["sha256"]) for each in versions]
        machine.run("cellwall", "artifacts", "save", digest, tmp_path / digest)
        assert (tmp_path / digest).read_bytes() == contents
    machine.run("cellwall", "artifacts", "verify")
    exported = [each["exported"] for each in versions if each["path"] == "result.csv"]
    assert exported[1] == str(machine.project / "sandbox-outputs/analysis/result.csv")


def test_the_kernelspecs_argv_starts_todays_kernel_with_its_settings(machine):
    with machine.kernel("other.ipynb", by_argv=True) as kernel:
        assert kernel.value("import os; os.environ['TEAM'], os.path.exists('other.ipynb')") == ("blue", False)
        assert "of 1 GiB" in kernel.ok("%sandbox").shown
        assert "loaded" not in kernel.ok("%checkpoints").shown
    assert machine.listed("log", "--notebook", "other.ipynb", "--event", "cell_started")[0][
        "code"
    ].startswith("import os")


def test_the_policy_still_binds(machine):
    assert machine.listed("gc")["storage_quota"] == 50 << 30
    with pytest.raises(SandboxError, match="ceiling of 2 GiB"):
        Sandbox.create(memory="3GiB")


def test_the_server_gives_what_was_stored_with_every_released_field(machine, release):
    document = yaml.safe_load(next(release.source.glob("**/openapi.yaml")).read_text())
    fields = {
        name: set(schema.get("properties", ())) for name, schema in document["components"]["schemas"].items()
    }
    with running_server(machine.folder, "--SandboxProvisioner.pool=0") as server:
        checkpoints = server.ok("GET", "checkpoints", params={"notebook": "analysis.ipynb"})
        loaded = next(each for each in checkpoints if each["name"] == "loaded")
        assert loaded["notebook"] == "analysis.ipynb" and fields["Checkpoint"] <= loaded.keys()
        artifact = server.ok("GET", "artifacts", params={"notebook": "analysis.ipynb"})[0]
        assert artifact["notebook"] == "analysis.ipynb" and fields["Artifact"] <= artifact.keys()
        sandbox = server.start(kernel_name="team", checkpoint=loaded["id"])
        assert sandbox.value("totals") == "[1, 2, 3]" and fields["Sandbox"] <= sandbox.info.keys()
        assert {"artifacts", "truncated", "error"} <= sandbox.run("1")[-1]["cellwall"].keys()


def test_objects_magics_and_printed_json_keep_their_shapes(machine, upgraded):
    known = {
        "the usage %artifacts save path",
        "sandbox.files.read(format) defaults to 'text'",
        "ls[] has state",
    }
    assert known <= set(upgraded.surface.facts)
    today = Surface(**machine.run_program("observe", cwd=machine.folder / "scripts"))
    assert [each for each in upgraded.surface.broken_by(today) if each not in EXPLAINED] == []
