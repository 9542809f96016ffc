"""Checkpoints, forks, joining, ceilings, and many sandboxes at once."""

import asyncio
import os

import psutil
import pytest

from cellwall import AsyncSandbox, Sandbox
from cellwall.client.nursery import nursery
from cellwall.store.running import live_runs
from support.kernels import wait_until
from support.traces import Traces


@pytest.mark.remote
def test_a_checkpoint_is_restored_in_place_or_as_a_new_sandbox(sandbox):
    sandbox.run_code("x = 1; open('f', 'w').write('one')")
    saved = sandbox.checkpoint("first")
    sandbox.run_code("x = 2; open('f', 'w').write('two')")
    sandbox.pause()
    assert sandbox.get_info().state == "hibernated" and sandbox.run_code("x").text == "2"
    assert sandbox.restore("first") == saved
    assert (sandbox.run_code("x").text, sandbox.files.read("f")) == ("1", "one")
    assert [each.name for each in sandbox.checkpoints()] == ["first", "before-restore"]
    sandbox.kill()
    with Sandbox.create(checkpoint=saved.id, preload=[]) as again:
        saved.delete()
        assert again.run_code("x, open('f').read()").text == "(1, 'one')" and again.checkpoints() == []


def test_forks_start_alike_and_then_go_their_own_ways(where):
    with Sandbox.create(preload=[], memory="700MiB", env={"KEY": "value"}) as parent:
        parent.run_code("seen = ['parent']")
        shared = parent.checkpoint("shared")
        forks = parent.fork(2)
        for number, fork in enumerate(forks):
            fork.run_code(f"seen.append({number}); open('own{number}', 'w').close()")
        assert [each.run_code("seen").text for each in (parent, *forks)] == [
            "['parent']",
            "['parent', 0]",
            "['parent', 1]",
        ]
    with forks[0], forks[1] as fork:
        assert [each.name for each in fork.files.list()] == ["own1"] and fork.checkpoints() == [shared]
        assert fork.get_info().profile["memory"] == 700 << 20
        assert fork.run_code("import os; os._exit(1)").error.state_lost
        assert fork.commands.run("echo $KEY").stdout == "value\n"
    assert Sandbox.list() == []


@pytest.mark.remote
@pytest.mark.thorough
def test_reseeded_forks_have_their_own_random_numbers(sandbox):
    sandbox.run_code(
        "import random, numpy as np\nrandom.seed(1); np.random.seed(1)\n"
        "held = [random, random.Random(1), np.random, np.random.default_rng(1), np.random.RandomState(1)]"
    )
    copies = [*sandbox.fork(), sandbox, *sandbox.fork(2, reseed=True)]
    alike, *own = [each.run_code("[each.random() for each in held]").text[1:-1].split(",") for each in copies]
    assert alike == own[0] and len({number.strip() for numbers in own for number in numbers}) >= 11
    assert all(len(set(column)) == 3 for column in zip(*own, strict=True))


@pytest.mark.remote
@pytest.mark.thorough
def test_metadata_finds_a_sandbox_and_set_timeout_moves_its_end(where, refused):
    first = Sandbox.create(preload=[], metadata={"user": "ada", "task": "é"}, steps=2)
    second = Sandbox.create(preload=[], metadata={"user": "bo"}, max_lifetime="1h")
    assert [each.sandbox_id for each in Sandbox.list(metadata={"user": "ada"})] == [first.sandbox_id]
    assert len(Sandbox.list()) == 2 and Sandbox.list(metadata={"user": "ada", "task": "e"}) == []
    first.run_code("x = 1")
    first.run_code("x = 2")
    assert first.undo().calls == 1 and first.run_code("x").text == "1" and first.steps()
    second.set_timeout("2h")
    assert 3600 < second.get_info().ends_in <= 7200
    second.set_timeout(0.2)
    wait_until(lambda: second.get_info().state == "stopped")
    assert second.run_code("1").error.code == "lifetime_expired"
    with refused("lifetime_expired"):
        second.set_timeout("1h")
    with refused("invalid_argument", "text to text"):
        Sandbox.create(metadata={"n": 1})


def test_an_agent_joins_a_notebook_and_leaves_it_running(kernels):
    kernel = kernels.start(preload=[])
    kernel.ok("person = 1")
    with Sandbox.connect(kernel.id) as agent:
        assert agent.run_code("agent = person + 1; agent").text == "2"
        with agent.fork()[0] as fork:
            assert fork.run_code("agent").text == "2" and fork.get_info().profile["max_lifetime"] == 8 * 3600
        saved = agent.checkpoint("early")
        kernel.ok("later = 1")
        agent.restore(saved)
        assert agent.run_code("1").outputs[0].text == "1"
    told = kernel.run("later")
    assert "An agent took this kernel back to the checkpoint 'early'" in told.shown and told.status == "error"
    assert kernel.ok("pass").shown == "" and kernel.value("agent") == 2
    assert [(each.sandbox_id, each.notebook) for each in Sandbox.list()] == [
        (kernel.id, str(kernel.folder / "analysis.ipynb"))
    ]


def test_a_joined_agents_cells_get_a_timeout_and_the_persons_do_not(kernels, monkeypatch, refused):
    monkeypatch.setattr("cellwall.sdk.place._JOINED_TIMEOUT", 0.3)
    kernel = kernels.start()
    agent, code = Sandbox.connect(kernel.id), "import time; time.sleep(1)"
    assert agent.run_code(code).error.code == "cell_timeout" and agent.run_code(code, "none").error is None
    with refused("cell_timeout"):
        agent.commands.run("sleep 5")
    kernel.ok(code)


def test_ceilings_lower_the_sdks_defaults_and_refuse_choices_above_them(policy, refused):
    policy(ceilings={"cell_timeout": "30s", "max_lifetime": "1h", "memory": "1GiB"})
    with refused("invalid_argument", "above the ceiling of 1 GiB"):
        Sandbox.create(memory="2GiB")
    with Sandbox.create(preload=[]) as sandbox:
        profile = sandbox.get_info().profile
        assert [profile[key] for key in ("cell_timeout", "max_lifetime", "memory", "share", "outputs")] == [
            30,
            3600,
            1 << 30,
            "none",
            "none",
        ]
        for timeout in (31, "none"):
            with refused("invalid_argument", "ceiling"):
                sandbox.run_code("1", timeout)
        with refused("invalid_argument", "1 h from the start"):
            sandbox.set_timeout("1h")


def test_over_the_cap_nothing_is_left_half_started(policy, refused):
    policy(max_sandboxes=2)
    with Sandbox.create(preload=[]) as first:
        first.run_code("x = 1")
        for count in (2, 3):
            with refused("too_many_sandboxes"):
                Sandbox.create_many(count, preload=[])
        assert [each.sandbox_id for each in Sandbox.list()] == [first.sandbox_id]
        first.pause()
        others = Sandbox.create_many(2, preload=[])
        with refused("too_many_sandboxes"):
            first.run_code("x")
        others[0].kill()
        assert first.run_code("x").text == "1"


def test_a_cancelled_start_leaves_nothing(own_home):
    async def main():
        task = asyncio.create_task(AsyncSandbox.create_many(2, preload=[]))
        while not any(record.id for record in live_runs(own_home).values()):
            await asyncio.sleep(0.005)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(main())
    wait_until(lambda: not list(own_home.running.iterdir()))


@pytest.mark.parametrize("many", [6, pytest.param(32, marks=pytest.mark.thorough)])
def test_many_executions_in_many_sandboxes_return_their_own_results_and_leak_nothing(policy, own_home, many):
    policy(max_sandboxes=many)

    async def execute(sandbox, number, turn):
        mark = f"{number}-{turn}"
        run = await sandbox.run_code(
            f"marks.append({mark!r}); print({mark!r}); open('last', 'w').write({mark!r}); {mark!r}"
        )
        assert (run.text, "".join(run.logs.stdout), run.error) == (repr(mark), mark + "\n", None)
        assert [each.read() for each in run.artifacts] == [mark.encode()]

    async def work(sandbox, number):
        await sandbox.run_code("marks = []")
        await asyncio.gather(*(execute(sandbox, number, turn) for turn in range(many)))
        run = await sandbox.run_code("len(marks), {mark.split('-')[0] for mark in marks}")
        assert run.text == f"({many}, {{'{number}'}})"

    async def main():
        sandboxes = await AsyncSandbox.create_many(many, preload=[])
        await asyncio.gather(*(work(each, number) for number, each in enumerate(sandboxes)))
        traces = [Traces(record.pid, folder) for folder, record in live_runs(own_home).items()]
        await asyncio.gather(*(each.kill() for each in sandboxes))
        return traces

    descriptors, children = len(os.listdir("/proc/self/fd")), set(psutil.Process().children())
    traces = asyncio.run(main())
    assert len(traces) == many and [left for each in traces for left in each.left()] == []
    nursery.close()
    wait_until(lambda: set(psutil.Process().children()) <= children)
    assert len(os.listdir("/proc/self/fd")) <= descriptors
    assert [
        *own_home.partial.iterdir(),
        *own_home.workspaces.iterdir(),
        *own_home.checkpoints.iterdir(),
    ] == []
