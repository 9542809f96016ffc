"""What a release stored opens whole after an upgrade to today's code, and after its clean-up."""

import hashlib
import json
import shutil
from contextlib import contextmanager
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
from releases.store_projects import DATA
from releases.surface import Surface
from server.rest import running_server
from support.served import served
from support.wheels import make_wheel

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
since_the_second = pytest.mark.releases(*RELEASES[1:])


def use_release(machine, release, runsc):
    machine.install(release.wheel if release.commit == RELEASES[0] else f"{release.wheel}[serve]")
    (machine.folder / "config/cellwall_config.json").write_text(json.dumps({"Policy": POLICY}))
    for name in (*NOTEBOOKS, "other.ipynb"):
        nbformat.write(nbformat.v4.new_notebook(), machine.project / name)
    (machine.project / "input.csv").write_text("a,b\n1,2\n")
    is_too_new = release.commit == RELEASES[0] and (runsc.released or date.max) >= TOO_NEW_FOR_THE_FIRST
    machine.run("cellwall", "setup", "--runsc", "debian" if is_too_new else "path")
    flags = ["--python", machine.python, "--memory", "1GiB", "--env", "TEAM=blue", "--share", "*.csv"]
    machine.run("cellwall", "install", "--name", "team", *flags)
    stored = machine.run_program("store")
    if release.commit != RELEASES[0]:
        use_projects(machine)
        stored |= use_a_tenant(machine)
    return stored


def use_projects(machine):
    for name, flags in {"plain": [], "whole": ["--share", "project"], "stepped": ["--steps", "20"]}.items():
        machine.run(
            "cellwall", "install", "--name", name, "--python", machine.python, "--memory", "1GiB", *flags
        )
    make_wheel(wheels := machine.folder / "wheels", "tables")
    (settings := machine.folder / "uv.toml").write_text(f'no-index = true\nfind-links = ["{wheels}"]\n')
    machine.environ["UV_CONFIG_FILE"] = str(settings)
    (machine.folder / "projects").mkdir()
    machine.run_program("store_projects", cwd=machine.folder / "projects")
    # Only the store has the package now.
    shutil.rmtree(wheels)


@contextmanager
def tenants(machine):
    """The installed release's server, with the same two tenants each time."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in machine.environ.items():
            patch.setenv(name, value)
        with served(machine.folder, suffix="team", search={}, reports={}) as server:
            yield server


def use_a_tenant(machine):
    with tenants(machine) as server, Sandbox.create(**server.of("search")) as sandbox:
        sandbox.run_code("hits = 17; open('hits.csv', 'w').write('17')").raise_for_error()
        return {"tenants_checkpoint": sandbox.checkpoint("indexed").id}


@pytest.fixture(scope="module")
def upgraded(release, tmp_path_factory):
    runsc = current_runtime(Home.current())
    machine = Installation(tmp_path_factory.mktemp("upgrade"), runsc.path)
    try:
        stored = use_release(machine, release, runsc)
        surface = Surface(**machine.run_program("observe", cwd=machine.folder / "scripts"))
        before = {name: machine.listed(name) for name in LISTINGS}
        grants = machine.listed("grants") if release.commit != RELEASES[0] else []
        # Only the checkpoint has this file now.
        (machine.project / "input.csv").unlink()
        machine.install("--editable", CHECKOUT)
        first = {name: machine.listed(name) for name in LISTINGS}
        machine.run("cellwall", "setup")
        machine.run("cellwall", "gc")
        cleaned = {name: machine.listed(name) for name in LISTINGS}
        yield SimpleNamespace(
            machine=machine,
            stored=stored,
            surface=surface,
            before=before,
            grants=grants,
            after=[first, cleaned],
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


@pytest.mark.releases(RELEASES[0])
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


@since_the_second
@pytest.mark.parametrize("name", ["plain", "whole"])
def test_a_checkpoint_in_pages_has_its_written_deleted_and_open_files(machine, name):
    notebook = machine.folder / "projects" / name / "notebooks/fit.ipynb"
    data = notebook.parent / DATA[name]
    state = "[open(f'{data}/{each}').read() for each in sorted(os.listdir(data))], sorted(os.listdir(data))"
    names = ["kept.csv", "open.csv", "written.csv"]
    with machine.kernel(notebook, name=name) as kernel:
        kernel.ok("%restore fit")
        assert kernel.value(state) == (["kept", "begun,", "written"], names)
        kernel.ok("log.write('ended'); log.close()")
        kernel.ok("%checkpoint again")
        kernel.ok("%restore again")
        assert kernel.value(state) == (["kept", "begun,buffered,ended", "written"], names)
    assert {path.name: path.read_text() for path in data.iterdir()} == {
        "kept.csv": "kept",
        "deleted.csv": "old",
    }


@since_the_second
@pytest.mark.parametrize("name", ["plain", "whole"])
def test_what_a_restored_checkpoint_does_to_files_reaches_the_next_kernel(machine, name):
    notebook = machine.folder / "projects" / name / "notebooks/fit.ipynb"
    with machine.kernel(notebook, name=name) as kernel:
        kernel.ok("%restore fit")
        kernel.ok("log.write('again'); log.close(); os.rename(f'{data}/written.csv', f'{data}/moved.csv')")
    with machine.kernel(notebook, name=name) as kernel:
        found = kernel.value(
            f"import pathlib; {{each.name: each.read_text() for each in pathlib.Path({DATA[name]!r}).iterdir()}}"
        )
    assert found == {"kept.csv": "kept", "open.csv": "begun,buffered,again", "moved.csv": "written"}


@since_the_second
def test_the_step_of_a_killed_kernel_resumes_as_its_last_session(machine):
    with machine.kernel(machine.folder / "projects/stepped/notebooks/fit.ipynb", name="stepped") as kernel:
        assert "last-session" in kernel.ok("1").shown
        kernel.ok("%restore last-session")
        assert kernel.value("epochs, open('epochs.txt').read()") == ([1, 2], "2")


@since_the_second
def test_remembered_grants_and_packages_still_hold(machine, upgraded):
    project = machine.folder / "projects/granted"
    assert sorted(each["kind"] for each in upgraded.grants) == ["limit", "package", "read", "write"]
    for old, new in zip(upgraded.grants, machine.listed("grants"), strict=True):
        assert {key: new.get(key) for key in old} == old
    with machine.kernel(project / "notebooks/fit.ipynb", name="plain") as kernel:
        assert kernel.value("import tables; tables.VERSION, open('../data/kept.csv').read()") == (
            "1.0",
            "kept",
        )
        assert "of 1.5 GiB" in kernel.ok("%sandbox").shown
        kernel.ok("with open('../data/new.csv', 'w') as file: file.write('new')")
        assert (project / "data/new.csv").read_text() == "new"


@since_the_second
def test_a_stored_value_reaches_the_projects_other_notebook(machine):
    with machine.kernel(machine.folder / "projects/granted/notebooks/other.ipynb", name="plain") as kernel:
        assert kernel.value("%store -r best\nbest") == {"depth": 3}


@since_the_second
def test_a_tenant_keeps_its_checkpoint_and_its_log_to_itself(machine, upgraded):
    checkpoint = upgraded.stored["tenants_checkpoint"]
    with tenants(machine) as server:
        with Sandbox.create(checkpoint, **server.of("search")) as sandbox:
            assert (sandbox.run_code("hits").text, sandbox.files.read("hits.csv")) == ("17", "17")
        with pytest.raises(SandboxError) as refusal:
            Sandbox.create(checkpoint, **server.of("reports"))
        assert refusal.value.code == "checkpoint_not_found"
    home = machine.folder / "state/served-tenants/search-team"
    assert "hits = 17" in machine.run("cellwall", "log", "--json", CELLWALL_HOME=str(home))


@since_the_second
def test_files_that_were_not_written_back_become_pending_changes(machine):
    project = machine.folder / "projects/unwritten"
    assert {each["path"]: each["kind"] for each in machine.listed("changes", cwd=project)} == {
        "data/kept.csv": "modified",
        "data/clean.csv": "added",
        "notebooks/model.pkl": "added",
    }
    with machine.kernel(project / "notebooks/fit.ipynb", name="whole") as kernel:
        read = "[open(each).read() for each in ('../data/kept.csv', '../data/clean.csv', 'model.pkl')]"
        assert kernel.value(read) == ["kept,more", "clean", "second"]
    assert (project / "data/kept.csv").read_text() == "kept" and not (project / "data/clean.csv").exists()
    machine.run("cellwall", "changes", "apply", "--all", cwd=project)
    assert [(project / "data" / each).read_text() for each in ("kept.csv", "clean.csv")] == [
        "kept,more",
        "clean",
    ]
    assert machine.listed("changes", cwd=project) == []
