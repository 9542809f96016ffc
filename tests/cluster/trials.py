"""What only a cluster does. `test_cluster.py` runs these in order, and the last ones destroy the cluster.

The workers, "one" and "two", have four CPUs each.
"""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from cellwall import Sandbox, SandboxError
from cellwall.backends.ray.node import features
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.home import Home
from cluster.plugin import PROFILE
from support.images import Layout, busybox, entry, layer, said
from support.kernels import SANDBOX, cellwall, cellwall_json, wait_until
from support.projects import allow, pending, write
from support.reuse import NONCE, Runs
from support.small_world import Site
from support.stored import spoil_pages
from support.traces import cgroups_of, is_alive
from support.wheels import make_wheel

ACTOR = "ray::Sandbox"


@pytest.fixture
def profile():
    """Each sandbox takes half a node."""
    return PROFILE | {"preload": "none", "memory": "512MiB", "cpus": 2}


@pytest.fixture
def held():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def create(profile, held):
    return lambda **changes: held(Sandbox.create(**profile | changes))


def node_of(sandbox):
    return sandbox.get_info().node


def value(sandbox, code):
    run = sandbox.run_code(code)
    run.raise_for_error()
    return run.text


def refusal(action):
    with pytest.raises(SandboxError) as caught:
        action()
    return caught.value


def brokers():
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] * ("cellwall.backends.ray.broker" in process.cmdline())
    return found


class Footprint:
    """All that the cluster's sandboxes hold on its nodes."""

    def __init__(self, cluster):
        nodes = [node for node in cluster.nodes.values() if node.cache.path.exists()]
        actors = [actor for node in nodes for actor in node.named(ACTOR)]
        self.processes = actors + [child for actor in actors for child in actor.children(recursive=True)]
        self.paths = [path for node in nodes for path in node.cache.running.iterdir()]
        self.paths += [path for actor in actors for child in actor.children() for path in cgroups_of(child)]
        assert actors and len(self.left()) > 4, "a running sandbox must show up here"

    def left(self):
        return [*filter(is_alive, self.processes), *filter(Path.exists, self.paths)]


def test_the_kernel_that_programs_ask_for_by_name_is_on_the_cluster(kernels):
    kernel = kernels.start(SANDBOX, wrapper=[])
    node = kernel.control("info")["node"]
    assert node in ("one", "two") and node in kernel.ok("%sandbox").shown


def test_a_supervisor_neither_loads_ray_nor_listens(create):
    sandbox = create()
    supervisor = psutil.Process(sandbox._inner._place.handle.process.pid)
    assert not [each.path for each in supervisor.memory_maps() if "/ray/" in each.path]
    assert supervisor.net_connections("inet") == []
    assert value(sandbox, "import socket; socket.if_nameindex()") == "[(1, 'lo')]"


def test_many_and_forks_spread_over_the_nodes(profile, held):
    pair = [held(each) for each in Sandbox.create_many(2, **profile)]
    assert sorted(map(node_of, pair)) == ["one", "two"]
    pair[1].kill()
    value(pair[0], "x = 41; open('note', 'w').write('kept')")
    forks = [held(each) for each in pair[0].fork(2)]
    assert sorted(map(node_of, forks)) == ["one", "two"]
    assert [value(each, "x + 1, open('note').read()") for each in forks] == ["(42, 'kept')"] * 2


@pytest.mark.thorough
def test_a_second_start_on_a_node_moves_no_image(cluster, profile, held):
    def start_on_both():
        pair = [held(each) for each in Sandbox.create_many(2, **profile)]
        assert sorted(map(node_of, pair)) == ["one", "two"]
        image = pair[0].get_info().image
        assert all((cluster.nodes[name].cache.images / image).is_dir() for name in ("one", "two"))
        return image

    def sent():
        return psutil.net_io_counters(pernic=True)["lo"].bytes_sent

    root = Home.current().images / start_on_both() / "root"
    # With the caller's copy out of the way, a start that needed any of it would fail.
    root.rename(root.with_name("away"))
    try:
        before = sent()
        start_on_both()
        assert sent() - before < 5 << 20
    finally:
        root.with_name("away").rename(root)


def test_an_image_runs_on_nodes_which_are_sent_only_the_layers_that_they_lack(cluster, profile, tmp_path):
    base = Layout(tmp_path / "base", busybox(), layer(entry("large", os.urandom(30 << 20))))
    other = Layout(tmp_path / "other", layer(entry("own", "1", uid=7)), base=base.path)
    with ExitStack() as stack:
        for each in Sandbox.create_many(2, **profile, image=base.reference):
            stack.enter_context(each)
    digest = cellwall("images", "pull", other.reference).stdout.strip()
    with Sandbox.create(**profile, image=other.reference) as sandbox:
        said(sandbox, "mkdir /testbed")
        sandbox.run_code("x = 1").raise_for_error()
        with sandbox.fork()[0] as fork:
            assert node_of(fork) != node_of(sandbox) and value(fork, "x") == "1"
            assert said(fork, "stat -c %u /own /testbed").split() == ["7", "0"]
    for name in ("one", "two"):
        roots, large = cluster.nodes[name].cache.roots, base.layers[-1]["digest"][7:]
        assert (roots / digest[7:] / large).samefile(roots / base.digest[7:] / large)


@pytest.mark.thorough
def test_a_full_cluster_refuses_and_a_sleeper_wakes_on_the_other_node(cluster, create, kernels, profile):
    whole = {"memory": "12GiB", "queue_timeout": 5}
    (kernels.folder / "input.txt").write_text("first\nsecond\n")
    kernel = kernels.start(**profile | whole | {"queue_timeout": 10})
    kernel.ok("x = 41; file = open('input.txt', 'rb', buffering=0); file.read(6)")
    first, footprint = kernel.control("info")["node"], Footprint(cluster)
    other = create(memory="12GiB")
    error = refusal(lambda: create(**whole))
    assert error.code == "too_many_sandboxes" and "12 GiB free within" in error.message

    # A restore needs no second reservation.
    kernel.ok("%checkpoint full\nx = 0")
    assert kernel.value("%restore full\nx") == 41

    kernel.ok("%hibernate")
    wait_until(lambda: not footprint.left())
    assert node_of(create(memory="12GiB")) == first
    assert kernel.run("x").code == "too_many_sandboxes"
    assert kernel.state == "hibernated"
    second = node_of(other)
    waking = kernel.submit("x + 1, file.read()")
    wait_until(lambda: kernel.control("info")["move"] == "waking")
    other.kill()
    assert kernel.finish(waking).value == (42, b"second\n")
    assert kernel.control("info")["node"] == second != first


def test_changes_to_inputs_and_mounts_reach_the_next_cell(kernels, profile, folder, tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "big").write_bytes(big := os.urandom(9 << 20))
    (data / "outside").symlink_to(folder / ".env")
    for name in ("log", "replaced", "gone", ".env"):
        (folder / name).write_text("old")
    kernel = kernels.start(**profile, mounts={"/data": str(data)})
    kernel.ok("import os; log, replaced = open('log'), open('replaced'); log.read()")
    assert kernel.value("b = open('/data/big', 'rb').read(); len(b), b[-9:]") == (len(big), big[-9:])
    assert kernel.value("os.path.exists('/data/outside'), os.access('/data', os.W_OK)") == (False, False)

    with open(folder / "log", "a") as log:
        log.write(" and new")
    (folder / "next").write_text("new")
    (folder / "next").replace(folder / "replaced")
    (folder / "gone").unlink()
    (folder / "gone").mkdir()
    (folder / "gone" / "é").write_text("within")
    (data / "big").unlink()
    (data / "added").write_text("added")
    code = "log.read(), [open(p).read() for p in ('replaced', 'gone/é', '/data/added')], os.path.exists('/data/big')"
    assert kernel.value(code) == (" and new", ["new", "within", "added"], False)
    kernel.ok("%hibernate")
    assert kernel.value("replaced.read(), sorted(os.listdir())") == ("old", ["gone", "log", "replaced"])
    assert kernel.ok("open('out.csv', 'w').write('a,b')").artifacts == ["out.csv"]
    assert (folder / "sandbox-outputs/analysis/out.csv").read_text() == "a,b"


def test_a_project_is_granted_and_its_changes_applied_and_a_fixed_limit_says_so(kernels, profile, folder):
    write(folder, {"pyproject.toml": "", "data/x.csv": "raw", "notebooks/own.txt": ""})
    kernel = kernels.start(folder=folder / "notebooks", writable=["data"], **profile)
    allow(kernel, kernel.run("kept = 7; open('../data/x.csv')"))
    kernel.ok("open('../data/y.pkl', 'w').write(open('../data/x.csv').read())\n%hibernate")
    assert (folder / "data/y.pkl").read_text() == "raw"
    write(folder, {"data/y.pkl": "edited"})
    assert kernel.value("kept, open('../data/y.pkl').read()") == (7, "edited")
    assert "next start" in kernel.control("grant", kind="limit", subject="memory=5GiB")["note"]


def test_changes_stay_pending_and_what_a_node_cannot_keep_is_said_by_name(kernels, profile, folder):
    write(folder, {"gone.csv": "1", "both.csv": "1"})
    first = kernels.start(**profile)
    first.ok("import os; os.remove('gone.csv'); open('both.csv', 'w').write('cell')")
    crashed = first.run("open('lost.csv', 'w').write('1'); os._exit(1)")
    assert "On Ray, or without FUSE, the running cell's are not" in crashed.traceback
    first.shut_down()
    second = kernels.start(**profile)
    assert second.value("import os; os.listdir(), open('both.csv').read()") == (["both.csv"], "cell")
    assert pending(folder) == {"gone.csv": "deleted", "both.csv": "modified"}
    write(folder, {"both.csv": "person"})
    refused = second.run("open('both.csv').read()")
    assert refused.status == "error" and "cellwall changes apply" in refused.shown


def test_cells_are_reused_until_anything_that_is_shared_changes(kernels, profile, folder):
    run, cell = Runs(kernels), f"token = {NONCE}; token"
    first, second = run(cell, **profile), run(cell, "token", **profile)
    assert (second.count, second.value) == (1, first.value)
    write(folder, {"unused.csv": "1"})
    assert run(cell, **profile).count == 0


def test_the_callers_gate_and_packages_serve_a_sandbox_on_a_node(kernels, profile, tmp_path):
    make_wheel(tmp_path / "wheels", "helper")
    index = {"UV_FIND_LINKS": str(tmp_path / "wheels"), "UV_OFFLINE": "1"}
    with Site("127.0.0.1", 0) as site:
        kernel = kernels.start(environ=index, packages="any", network=[f"localhost:{site.port}"], **profile)
        kernel.ok("%pip install helper\nimport helper, urllib.request")
        cell = f"helper.VERSION, len(urllib.request.urlopen('http://localhost:{site.port}/megabytes/3').read()) >> 20"
        for move in ("pass", "%hibernate"):
            kernel.ok(move)
            assert kernel.value(cell) == ("1.0", 3)


@pytest.mark.thorough
def test_a_granted_tool_reaches_a_sandbox_on_a_node(kernels, profile):
    kernel = kernels.start(**profile)
    kernel.control("grant", kind="tool", subject="npm")
    assert kernel.value("said = !npm --version\nsaid[0][0].isdigit()")


@pytest.mark.thorough
def test_the_node_enforces_and_reports_memory(create):
    sandbox = create()
    value(sandbox, "x = b'x' * (200 << 20)")
    wait_until(lambda: sandbox.get_info().memory_used > 200 << 20)
    assert sandbox.run_code("y = b'y' * (600 << 20)").error.code == "memory_limit"
    assert value(sandbox, "'x' in dir()") == "False"


@pytest.mark.thorough
def test_a_snapshot_travels_without_the_pages_that_the_other_side_has(create):
    def traffic(work):
        before = psutil.net_io_counters().bytes_sent  # Of this network namespace, which has only the cluster.
        work()
        return (psutil.net_io_counters().bytes_sent - before) >> 20

    sandbox = create()
    value(sandbox, "import os; x = os.urandom(60 << 20)")
    assert traffic(lambda: sandbox.checkpoint("first")) >= 60
    value(sandbox, "y = 1")
    assert traffic(lambda: sandbox.checkpoint("second")) < 15
    assert traffic(lambda: sandbox.restore("first")) < 25
    assert value(sandbox, "len(x) >> 20, 'y' in dir()") == "(60, False)"


@pytest.mark.thorough
def test_damage_in_a_nodes_cache_is_mended_and_at_the_caller_is_refused(cluster, create):
    sandbox = create()
    value(sandbox, "x = 41")
    cache = cluster.nodes[node_of(sandbox)].cache.objects
    before = set(cache.iterdir())
    saved = sandbox.checkpoint("whole")
    cached = max(set(cache.iterdir()) - before, key=lambda path: path.stat().st_size)
    cached.write_bytes(bytes(cached.stat().st_size))
    sandbox.restore("whole")
    assert value(sandbox, "x") == "41"

    store = Checkpoints(Home.current())
    spoil_pages(Home.current(), store.find(None, saved.id))
    assert refusal(lambda: sandbox.restore("whole")).code == "checkpoint_corrupt"
    assert value(sandbox, "x") == "41"


@pytest.mark.thorough
def test_doctor_starts_a_sandbox_on_each_node(profile):
    findings = cellwall_json("doctor", *(f"--{key}={each}" for key, each in profile.items()))
    head, one, two = [each["detail"] for each in findings if each["subject"] == "node"]
    assert head.startswith("head offers no CPUs")
    assert one.startswith("one, 4 CPUs and 12 GiB: A sandbox ran")
    assert two.startswith("two, 4 CPUs and 12 GiB: A sandbox ran")


@pytest.mark.thorough
def test_a_killed_supervisor_leaves_nothing_on_its_node(cluster, kernels, profile):
    kernel = kernels.start(**profile)
    kernel.printed(kernel.submit("print('busy', flush=True)\nwhile True: pass"), "busy")
    footprint = Footprint(cluster)
    os.kill(kernel.pid, signal.SIGKILL)
    wait_until(lambda: not footprint.left())


@pytest.mark.thorough
def test_a_killed_sdk_caller_leaves_nothing_on_the_cluster_and_loses_nothing(cluster, profile):
    script = f"""
from cellwall import Sandbox
sandbox = Sandbox.create(**{profile!r})
code = "x = 41; print(flush=True)\\nwhile True: pass"
sandbox.run_code(code, timeout="none", on_stdout=lambda text: print(sandbox.sandbox_id, flush=True))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as caller:
        try:
            sandbox, footprint = Sandbox.connect(caller.stdout.readline().strip()), Footprint(cluster)
        finally:
            caller.kill()
    try:
        wait_until(lambda: not footprint.left())
        assert value(sandbox, "x") == "41"
    finally:
        sandbox.kill()


@pytest.mark.thorough
def test_a_killed_driver_leaves_nothing_and_the_next_cell_connects_again(cluster, kernels, profile):
    kernel = kernels.start(**profile)
    request = kernel.submit("print('busy', flush=True)\nwhile True: pass")
    kernel.printed(request, "busy")
    footprint = Footprint(cluster)
    (broker,) = brokers()
    broker.kill()
    assert kernel.finish(request).code == "sandbox_died"
    wait_until(lambda: not footprint.left())
    assert kernel.value("6 * 7") == 42


def test_a_wrong_address_or_token_is_backend_unavailable(create, monkeypatch):
    error = refusal(lambda: create(cluster="127.0.0.1:9"))
    assert error.code == "backend_unavailable" and "127.0.0.1:9 cannot be reached" in error.message
    monkeypatch.setenv("RAY_AUTH_TOKEN", "wrong")
    error = refusal(create)
    assert error.code == "backend_unavailable" and "token" in error.message


@pytest.mark.thorough
def test_a_worker_killed_mid_cell_loses_only_the_variables(cluster, kernels, profile):
    kernel = kernels.start(**profile)
    kernel.ok("x = 41; open('result.csv', 'w').write('a,b')\n%checkpoint safe")
    request = kernel.submit("print('busy', flush=True)\nwhile True: pass")
    kernel.printed(request, "busy")
    lost, footprint = kernel.control("info")["node"], Footprint(cluster)
    cluster.nodes[lost].kill()
    error = kernel.finish(request).error
    assert (error["code"], error["state_lost"]) == ("sandbox_died", True)
    assert f"its node, {lost}" in error["message"] and "%restore safe" in error["message"]
    wait_until(lambda: not footprint.left())
    assert "result.csv" in kernel.ok("%artifacts").shown
    assert kernel.value("'x' in dir(), open('result.csv').read()") == (False, "a,b")
    assert kernel.value("%restore safe\nx") == 41
    assert kernel.control("info")["node"] in {"one", "two"} - {lost}


@pytest.mark.thorough
def test_a_node_whose_processor_cannot_restore_is_avoided_or_refused(cluster, create, profile, held):
    sandbox = create()
    value(sandbox, "x = 41")
    saved, rich = sandbox.checkpoint("rich"), node_of(sandbox)
    sandbox.kill()
    feature = features()[1]
    cluster.add("plain", memory=16 << 30, without_feature=feature)
    pair = [held(each) for each in Sandbox.create_many(2, checkpoint=saved, **profile)]
    assert [(node_of(each), value(each, "x")) for each in pair] == [(rich, "41")] * 2
    # Only the plain node is that large.
    error = refusal(lambda: create(checkpoint=saved, memory="14GiB"))
    assert (
        error.code == "checkpoint_incompatible" and f"plain: Its processor lacks {feature}." in error.message
    )
    # New sandboxes can use it, from a template that is made again.
    assert node_of(create()) == "plain"


@pytest.mark.thorough
def test_a_cluster_that_goes_away_is_backend_unavailable_and_loses_no_sleeper(cluster, create):
    sandbox = create()
    value(sandbox, "x = 41")
    sandbox.pause()
    cluster.close()
    assert refusal(create).code == "backend_unavailable"
    error = sandbox.run_code("x").error
    assert (error.code, error.state_lost) == ("backend_unavailable", False)
    assert sandbox.get_info().state == "hibernated"
    wait_until(lambda: not brokers())
