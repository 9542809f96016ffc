"""The audit log, and each image's list of packages."""

import fcntl
import getpass
import hashlib
import json
import os
import resource
import shutil
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from importlib.metadata import version
from multiprocessing import get_context

import pytest

from cellwall import Sandbox
from cellwall.store import audit
from cellwall.store.disk import locked, try_lock
from cellwall.store.running import live_runs
from support.kernels import cellwall, cellwall_json

SECRET = "hunter2-the-token"
WHO = {"event": "gap", "user": "u", "sandbox": "s", "records": 1}


def test_the_log_tells_who_ran_what_and_holds_no_env_value(own_home, policy, refused):
    policy(max_sandboxes=1)
    with Sandbox.create(preload=[], memory="1g", env={"TOKEN": SECRET}) as sandbox:
        image = sandbox.get_info().image
        sandbox.run_code("import os; open('o.txt', 'w').write('x')")
        sandbox.run_code(f"raise ValueError({SECRET!r})")
        sandbox.commands.run("touch $TOKEN")
        sandbox.run_code("while True: pass", timeout=0.3)
        with refused("too_many_sandboxes"):
            Sandbox.create(preload=[])
        saved = sandbox.checkpoint("saved")
        sandbox.pause()
        sandbox.run_code("os._exit(1)")
    records = cellwall_json("log", "--sandbox", sandbox.sandbox_id[:8])

    def of(event):
        return [each for each in records if each["event"] == event]

    assert {(each["format"], each["user"]) for each in records} == {(1, getpass.getuser())}
    assert (records[0]["event"], records[0]["image"], records[-1]["event"]) == ("started", image, "stopped")
    assert (records[0]["profile"]["memory"], records[0]["profile"]["env"]) == (1 << 30, ["TOKEN"])
    assert of("cell_started")[1]["code"] == "raise ValueError('[env TOKEN]')"
    outcomes = [each["error"]["code"] if each["error"] else each["ename"] for each in of("cell_finished")]
    assert outcomes == [None, "ValueError", "cell_timeout", "sandbox_died"]
    assert of("cell_finished")[0]["artifacts"][0]["sha256"] == hashlib.sha256(b"x").hexdigest()
    assert of("checkpoint")[0]["checkpoint"]["id"] == saved.id and of("command")[0]["exit_code"] == 0
    assert [len(of(event)) for event in ("hibernated", "woken", "lost")] == [1, 1, 1]
    assert cellwall_json("log", "--event", "start_failed")[0]["error"]["code"] == "too_many_sandboxes"
    path = own_home.logs / "audit.jsonl"
    assert SECRET not in path.read_text() and path.stat().st_mode & 0o077 == 0
    assert "[3] cell_timeout" in cellwall("log", "--since", "1h").stdout
    assert cellwall_json("log", "--since", "2999-01-01") == []


def test_a_persons_and_an_agents_cells_are_told_apart_and_shown_as_plain_text(kernels):
    kernel = kernels.start(preload=[])
    kernel.ok("# \x1b[2J")
    Sandbox.connect(kernel.id).run_code("#" * 300_000)
    person, agent = cellwall_json("log", "--notebook", "analysis.ipynb", "--event", "cell_started")
    assert (person["via"], agent["via"], agent["cut"]["length"]) == ("jupyter", "control", 300_000)
    assert "\\x1b[2J" in cellwall("log").stdout


@pytest.mark.local
def test_a_log_that_cannot_be_written_is_said_and_leaves_a_mark(sandbox, own_home):
    (supervisor,) = (record.pid for record in live_runs(own_home).values())
    room = (own_home.logs / "audit.jsonl").stat().st_size + 10
    usual = resource.prlimit(supervisor, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    run = sandbox.run_code("1")
    assert run.text == "1" and "audit log cannot be written" in run.results[0].text
    resource.prlimit(supervisor, resource.RLIMIT_FSIZE, usual)
    assert len(sandbox.run_code("2").results) == 1
    records = cellwall_json("log")
    assert [each["event"] for each in records] == ["started", "gap", "cell_started", "cell_finished"]
    assert records[1]["records"] == 2


def test_many_writers_rotate_the_log_and_lose_only_the_oldest(own_home):
    def write(first, count, quota):
        fields = [WHO | {"records": first + number} for number in range(count)]
        with ProcessPoolExecutor(4, get_context("forkserver")) as pool:
            # Each batch goes through one open log, which the other writers rotate meanwhile.
            append = audit.AuditLog(own_home, quota).append
            list(pool.map(append, fields, chunksize=20))
        problems = []
        numbers = [each["records"] for each in audit.records(own_home, problems.append)]
        assert problems == []
        return numbers

    assert sorted(write(0, 800, 160_000)) == list(range(800))
    assert len(list(own_home.logs.glob("audit-*.jsonl"))) > 5
    assert min(write(800, 800, 50_000)) >= 800
    assert 40_000 < sum(path.stat().st_size for path in own_home.logs.iterdir()) <= 50_000


def test_a_damaged_or_later_line_is_named_and_spoils_no_other(own_home):
    (own_home.logs / "audit.jsonl").write_text('{"format": 2}\n{"format": 1, "ti')
    with closing(audit.AuditLog(own_home, 1 << 30)) as log:
        log.append(WHO)
    done = cellwall("log", "--json", check=False)
    assert done.returncode == 1 and len(json.loads(done.stdout)) == 1
    assert "line 1" in done.stderr and "format 2" in done.stderr and "1 more" in done.stderr


@pytest.fixture
def open_log(own_home):
    """A log that has written record 1, and so has its files open."""
    with closing(audit.AuditLog(own_home, 1 << 30)) as log:
        log.append(WHO)
        yield log


def numbers_in(path):
    return [json.loads(line)["records"] for line in path.read_text().splitlines()]


def test_the_log_is_opened_once_and_locked_only_while_a_record_is_written(own_home, open_log, monkeypatch):
    def write(fd, data, write=os.write):
        assert try_lock(own_home.locks / "audit", shared=True) is None
        return write(fd, data)

    def open_anything_but_the_log(path, *more, open=os.open):
        assert not str(path).endswith(".jsonl")
        return open(path, *more)

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", write)
        patch.setattr(os, "open", open_anything_but_the_log)
        open_log.append(WHO | {"records": 2})
    with open(own_home.locks / "audit") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert numbers_in(own_home.logs / "audit.jsonl") == [1, 2]


@pytest.mark.parametrize("written_since", [[], [7]])
def test_an_open_log_follows_a_rotation_by_another_process(own_home, open_log, written_since):
    current, rotated = own_home.logs / "audit.jsonl", own_home.logs / "audit-00000001.jsonl"
    with locked(own_home.locks / "audit"):
        current.rename(rotated)
        for number in written_since:
            current.write_text(json.dumps({"records": number}) + "\n")
    open_log.append(WHO | {"records": 2})
    assert (numbers_in(rotated), numbers_in(current)) == ([1], [*written_since, 2])


def test_an_open_log_goes_on_after_its_folders_are_removed(own_home, open_log):
    shutil.rmtree(own_home.logs)
    shutil.rmtree(own_home.locks)
    open_log.append(WHO | {"records": 2})
    assert numbers_in(own_home.logs / "audit.jsonl") == [2] and (own_home.locks / "audit").exists()


def test_a_line_that_another_writer_tore_spoils_none_of_an_open_log(own_home, open_log):
    with open(own_home.logs / "audit.jsonl", "a") as file:
        file.write('{"format": 1, "ti')
    open_log.append(WHO | {"records": 2})
    problems = []
    assert [each["records"] for each in audit.records(own_home, problems.append)] == [1, 2]
    assert len(problems) == 1


def test_an_image_lists_its_packages_in_cyclonedx(sandbox):
    digest = sandbox.get_info().image
    bill = json.loads(cellwall("sbom", digest[:12]).stdout)
    assert (bill["bomFormat"], bill["metadata"]["component"]["version"]) == ("CycloneDX", f"sha256:{digest}")
    purls = [each["purl"] for each in bill["components"]]
    assert f"pkg:pypi/ipykernel@{version('ipykernel')}" in purls and len(set(purls)) == len(purls)
    assert json.loads(cellwall("sbom").stdout)["bomFormat"] == "CycloneDX"
    assert "No stored image" in cellwall("sbom", "zz", check=False).stderr
