"""Steps and undo, in a notebook's kernel and through the SDK."""

import ast
import os
import random
import signal

import pytest

from cellwall import Sandbox, SandboxError
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.checkpoints.pools import BASE_PREFIX
from support.kernels import cellwall_json, wait_until
from support.traces import Traces


@pytest.fixture
def kernel(kernels):
    return kernels.start(steps=20)


@pytest.fixture
def create(backend, folder, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda **profile: Sandbox.create(**{"preload": [], "cell_timeout": None} | backend | profile)


def stepped(kernel, code):
    """Run a cell, and wait for its step as a person's pause would."""
    result = kernel.ok(code)
    wait_until(lambda: any(each["undo"] == 0 and each["size"] for each in kernel.control("steps")), 300)
    return result


def own_pages(home):
    return [each for each in home.pages.iterdir() if not each.name.startswith(BASE_PREFIX)]


def test_a_watched_agents_cell_gets_its_step_although_the_page_has_a_request_open(kernels, monkeypatch):
    monkeypatch.setattr("cellwall.provisioner.SandboxProvisioner.usual_steps", 20)
    kernel = kernels.start()
    agent = Sandbox.connect(kernel.id)
    kernel.ok("""
import comm, time
comm.get_comm_manager().register_target("page", lambda *_: (print("begun", flush=True), time.sleep(0.4)))
x = [1]
""")
    kernel.printed(kernel.send("comm_open", {"comm_id": "a", "target_name": "page", "data": {}}), "begun")
    agent.run_code("x.clear()")
    kernel.ok("%undo")
    assert kernel.value("x") == [1]


def test_a_cell_is_undone_and_redone_and_what_reached_the_host_is_named(kernel, folder):
    stepped(kernel, "x = [1]; open('model.bin', 'w').write('good')")
    stepped(kernel, "x.clear(); open('model.bin', 'w').write('bad'); open('out.csv', 'w').write('a')")
    assert "%undo 1 [1] x = [1]" in " ".join(kernel.ok("%steps").shown.split())
    said = kernel.ok("%undo").shown
    assert "just before cell [2]" in said
    assert str(folder / "sandbox-outputs/analysis/out.csv") in said
    assert kernel.value("x, open('model.bin').read()") == ([1], "good")
    assert kernel.value("%redo\nx, open('model.bin').read()") == ([], "bad")
    assert kernel.run("%redo").code == "step_not_found"
    for cell in ("%undo 0", "%undo -1", "%undo two", "%steps 3"):
        assert kernel.run(cell).code == "invalid_argument"
    assert kernel.value("%undo 3\nimport os; 'x' in dir(), 'model.bin' in os.listdir()") == (False, False)
    assert kernel.value("%redo\nx") == []


GOING_ON = """
import socket, subprocess, threading, time
server = socket.create_server(("127.0.0.1", 0))
near, (far, _) = socket.create_connection(server.getsockname()), server.accept()
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
stop, echoed = threading.Event(), []
def chatter():
    while not stop.wait(0.01):
        near.send(b"a"); child.stdin.write(far.recv(1)); echoed.append(child.stdout.read(1))
        print(len(echoed), flush=True)
(thread := threading.Thread(target=chatter)).start()
"""


def test_threads_children_connections_and_output_go_on_through_a_step(kernel):
    first = stepped(kernel, GOING_ON)
    second = stepped(kernel, "seen = len(echoed)")
    last = kernel.ok(
        "while len(echoed) < seen + 5 and thread.is_alive(): time.sleep(0.01)\nalive = thread.is_alive(); stop.set(); thread.join(); alive, len(echoed), set(echoed)"
    )
    alive, count, echoed = last.value
    assert (alive, echoed) == (True, {b"a"})
    kernel.ok("pass")
    streams = [
        each["content"]["text"]
        for each in (*first.messages, *second.messages, *last.messages, *kernel.seen)
        if each["msg_type"] == "stream"
    ]
    assert sorted(map(int, "\n".join(streams).split())) == list(range(1, count + 1))


@pytest.mark.parametrize(
    ("profile", "cell", "code"),
    [
        ({"memory": "512MiB"}, "x = 0; hog = b'x' * (900 << 20)", "memory_limit"),
        pytest.param(
            {}, "x = 0; import ctypes; ctypes.string_at(0)", "sandbox_died", marks=pytest.mark.thorough
        ),
        pytest.param(
            {"cell_timeout": 3},
            "x = 0; import signal, time; signal.signal(2, signal.SIG_IGN); time.sleep(999)",
            "cell_timeout",
            marks=[pytest.mark.thorough, pytest.mark.gvisor_only],
        ),
    ],
    ids=["memory", "crash", "timeout"],
)
def test_a_loss_offers_the_state_from_just_before_its_cell(kernels, profile, cell, code):
    kernel = kernels.start(steps=20, **profile)
    stepped(kernel, "x = 41")
    lost = kernel.run(cell)
    assert (lost.code, lost.error["state_lost"]) == (code, True)
    assert "`%undo` returns to just before cell [2]" in lost.traceback
    assert kernel.value("%undo\nx") == 41


@pytest.mark.thorough
@pytest.mark.gvisor_only
def test_a_step_never_pushes_a_kernel_over_its_memory_limit(kernels):
    kernel = kernels.start(steps=20, memory="512MiB")
    kernel.ok("import os; heap = [os.urandom(1 << 20) for _ in range(300)]")

    def is_stepped():
        return any(each["undo"] == 0 and each["size"] for each in kernel.control("steps"))

    def is_too_near():
        return "near its memory limit" in (kernel.control("info")["steps_note"] or "")

    wait_until(is_stepped)
    while wait_until(lambda: is_stepped() or is_too_near()) and is_stepped():
        kernel.ok("heap.append(os.urandom(20 << 20))")
    assert kernel.value("len(heap)") > 300


def test_a_sleep_becomes_a_step_and_an_undo_of_a_sleeping_kernel_can_be_redone(kernel):
    kernel.ok("x = 1\n%hibernate")
    kernel.ok("x = 2\n%hibernate")
    assert kernel.value("%undo\nx") == 1
    assert kernel.value("%redo\nx") == 2


@pytest.mark.thorough
def test_steps_go_with_their_kernel_but_a_named_one_stays(own_home, kernels):
    for now in (False, True):
        kernel = kernels.start(steps=2)
        stepped(kernel, "x = 1")
        assert own_pages(own_home)
        kernel.shut_down(now=now)
        wait_until(lambda: (Checkpoints(own_home).scan()[0], own_pages(own_home)) == ([], []))
    kernel = kernels.start(steps=2)
    for value in (1, 2, 3):
        stepped(kernel, f"x = {value}")
    earlier, _ = kernel.control("steps")
    kernel.ok(f"%steps name {earlier['id']} my best")
    assert [each["name"] for each in cellwall_json("checkpoints")] == ["my best"]
    kernel.shut_down()
    assert len(Checkpoints(own_home).scan()[0]) == 1
    assert kernels.start().value("%restore my best\nx") == 2


def test_with_steps_off_nothing_is_written(own_home, kernels):
    kernel = kernels.start()
    kernel.ok("x = 1")
    assert "Steps are off" in kernel.run("%undo").traceback
    assert (kernel.control("steps", settled=True), own_pages(own_home)) == ([], [])


def test_after_a_sigkill_the_step_of_the_present_state_is_the_last_session(own_home, kernels, kernel):
    for value in (1, 2):
        stepped(kernel, f"x = {value}")
    kernel.ok("%undo")
    traces = Traces(kernel.pid, kernel.run_folder)
    os.kill(kernel.pid, signal.SIGKILL)
    traces.wait_until_gone()
    assert [each.name for each in Checkpoints(own_home).scan()[0]] == ["last-session"]
    assert kernels.start().value("%restore last-session\nx") == 1


@pytest.mark.thorough
def test_steps_give_way_to_a_checkpoint_and_an_undo_with_no_way_back_must_be_forced(own_home, policy, create):
    policy(storage_quota="60MiB")
    with create(steps=20) as sandbox:
        for _ in range(2):
            sandbox.run_code("import os; x = os.urandom(20 << 20)")
        assert len(sandbox.steps()) == 3
        sandbox.run_code("x = os.urandom(20 << 20)")
        sandbox.checkpoint("mine")
        kept = [each.undo for each in sandbox.steps() if not each.reruns]
        assert 0 in kept and 2 not in kept
        sandbox.run_code("x = os.urandom(70 << 20)")
        with pytest.raises(SandboxError, match=r"storage_quota.*--force"):
            sandbox.undo()
        assert sandbox.run_code("len(x) >> 20").text == "70"
        assert not sandbox.undo(2, force=True).can_redo
        assert sandbox.run_code("len(x) >> 20").text == "20"
        assert [each.name for each in sandbox.checkpoints()] == ["mine"]


def test_a_program_gets_a_step_for_every_call_and_can_fork_one(create):
    with create(steps=10) as sandbox:
        sandbox.files.write("a", "1")
        sandbox.commands.run("echo -n 2 > a")
        sandbox.call(lambda: open("a", "w").write("3"))  # noqa: SIM115
        assert sandbox.files.read("a") == "3"
        steps = sandbox.steps()
        assert [each.undo for each in steps] == [3, 2, 1, 0]
        (fork,) = sandbox.fork(step=steps[1])
        with fork:
            assert fork.files.read("a") == "1"
        assert sandbox.undo().calls == 1
        assert sandbox.files.read("a") == "2"
        sandbox.undo(to=steps[0])
        assert not sandbox.files.exists("a")
        assert sandbox.checkpoints() == []


LOOK = """(
    {name: value for name, value in globals().items() if name in ("a", "b", "c")},
    {name: open(name).read() for name in sorted(os.listdir())},
    hash(random.getstate()[1]),
)"""


def test_random_cells_undoes_and_redoes_match_a_record(create, request, thorough):
    """The record is a model that runs the same cells here, with its own generator."""
    dice = random.Random(request.config.option.seed)
    state = {}, {}, random.Random(7).getstate()
    past, futures = [], []
    with create(steps=200) as sandbox:
        sandbox.run_code("import os, random; random.seed(7)")
        for _ in range(request.config.option.rounds or (120 if thorough else 12)):
            move = dice.choices(
                ["cell", "undo", "redo", "sleep"], [10, 5 * bool(past), 5 * bool(futures), 1]
            )[0]
            if move == "undo":
                count = dice.randint(1, min(3, len(past)))
                sandbox.undo(count)
                futures.append((state, past))
                state, past = past[-count], past[:-count]
            elif move == "redo":
                sandbox.redo()
                state, past = futures.pop()
            elif move == "sleep":
                sandbox.pause()
            variables, files, generator = dict(state[0]), dict(state[1]), random.Random()
            generator.setstate(state[2])
            name, code = dice.choice("abc"), ""
            match dice.choice(["assign", "append", "remove"]) if move == "cell" else None:
                case "assign":
                    code, variables[name] = f"{name} = random.random()", generator.random()
                case "append":
                    code = f"with open({name!r}, 'a') as file: file.write(str(random.randrange(99)))"
                    files[name] = files.get(name, "") + str(generator.randrange(99))
                case "remove":
                    code = f"globals().pop({name!r}, 0); os.path.exists({name!r}) and os.remove({name!r})"
                    variables.pop(name, None), files.pop(name, None)
                case None if dice.random() < 0.3:
                    continue  # So that undoes and redoes also follow one another.
            past, state = [*past, state], (variables, files, generator.getstate())
            seen = ast.literal_eval(sandbox.run_code(f"{code}\n{LOOK}").text)
            assert seen == (variables, files, hash(state[2][1]))
