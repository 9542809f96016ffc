import os
import tempfile
from pathlib import Path

import pytest

from cellwall import Sandbox
from cellwall.model.machine import usable_memory
from support.environments import make_environment
from support.projects import allow, asked, click, open_page, write

FILL = "open({!r}, 'wb').write(b'x' * (6 << 20))"


@pytest.mark.gvisor_only
@pytest.mark.parametrize("share", ["folder", "project"])
def test_a_full_disk_is_raised_with_variables_and_files_kept(kernels, share):
    kernel = kernels.start(disk="8MiB", share=share, outputs="none")
    kernel.ok(
        f"import os; kept = 7; os.mkdir('sub'); os.chdir('sub'); {FILL.format('a.bin')}; held = open('/tmp/held', 'w'); held.write('held'); held.flush()"
    )
    refused = kernel.run("with open('/tmp/b', 'wb') as file: file.write(bytes(9 << 20))")
    assert "No space left" in refused.content["evalue"] and asked(refused) == [("limit", "disk=16 MiB")]
    grant = allow(kernel, refused)
    assert "as soon as you close '/tmp/held'" in kernel.ok("held.close()").shown
    result = kernel.ok(
        f"{FILL.format('c.bin')}; kept, sorted(os.listdir()), open('/tmp/held').read(), os.listdir('/tmp').count('b')"
    )
    assert result.value == (7, ["a.bin", "c.bin"], "held", 1) and result.artifacts == ["sub/c.bin"]
    assert (
        "No space left"
        in kernel.run(f"%checkpoint large\n%hibernate\n{FILL.format('d.bin')}").content["evalue"]
    )
    kernel.control("revoke", grant=grant["id"])
    assert "`disk` is at least 16 MiB" in kernel.run("%restore large").traceback


@pytest.mark.gvisor_only
def test_memory_is_warned_of_once_and_raised_before_it_runs_out(kernels):
    kernel = kernels.start(memory="512MiB")
    missing = (470 << 20) - kernel.control("info")["memory_used"]
    warned = kernel.ok(f"kept = b'x' * {missing}; import time; time.sleep(1)")
    assert "of its 512 MiB of memory" in warned.shown and asked(warned) == [("limit", "memory=1 GiB")]
    assert kernel.ok("time.sleep(0.1)").shown == ""
    allow(kernel, warned)
    assert kernel.value("more = b'x' * (250 << 20); len(kept)") == missing
    killed = kernel.run("most = b'x' * (600 << 20); time.sleep(2)")
    assert killed.code == "memory_limit" and asked(killed) == [("limit", "memory=2 GiB")]


def test_other_limits_are_raised_at_once_or_say_what_is_kept(kernels, policy):
    policy(ceilings={"output_limit": "3KiB"})
    kernel = kernels.start(artifact_limit="1MiB", output_limit="2KiB", open_files=128)
    allow(kernel, large := kernel.ok("print('x' * 2500)"))
    assert (
        asked(large) == [("limit", "output_limit=3 KiB")]
        and not kernel.ok("print('x' * 2500)").own["truncated"]
    )
    at_ceiling = kernel.ok("print('x' * 5000)")
    assert at_ceiling.own["truncated"] and asked(at_ceiling) == []

    request = kernel.ok("open('a.npy', 'wb').write(bytes(3 << 20))").own["requests"][-1]
    kernel.control("answer", request=request["id"], answer="yes")
    assert request["subject"] == "artifact_limit=4 MiB" and kernel.ok("pass").artifacts == ["a.npy"]

    many = "len([open('/dev/null') for _ in range(150)])"
    assert "not the variables" in allow(kernel, kernel.run(many))["note"]
    kernel.restart()
    assert kernel.value(many) == 150


@pytest.mark.gvisor_only
@pytest.mark.thorough
def test_a_projects_own_environment_stays_in_sight_through_grants_and_a_new_disk(kernels):
    # In /tmp an environment would be sealed at another path.
    with tempfile.TemporaryDirectory(dir=Path.home(), prefix="cellwall-test-") as name:
        write(top := Path(name), {"repo/pyproject.toml": "", "repo/notebooks/a.csv": "a", "sets/b.csv": "b"})
        (environment := make_environment(top / "repo/.venv")).install("late", "X = 1")
        kernel = kernels.start(folder=top / "repo/notebooks", python=environment.python, disk="8MiB")
        for kind, subject in (("read", "."), ("read", "../sets"), ("limit", "disk=16MiB")):
            kernel.control("grant", kind=kind, subject=subject)
            assert kernel.ok("open('a.csv')").shown == ""
        assert kernel.value("%hibernate\nimport late; late.X, open('../../sets/b.csv').read()") == (1, "b")


@pytest.mark.gvisor_only
def test_with_a_page_a_cell_is_held_at_the_memory_limit_and_offered_what_it_needs(kernels):
    kernel = open_page(kernels.start(memory="512MiB"))
    fill = "import mmap, time\nblock = mmap.mmap(-1, {} << 20, mmap.MAP_PRIVATE)\n"
    fill += "for at in range(0, len(block), 8 << 20): block[at : at + (8 << 20)] = bytes(8 << 20); time.sleep(0.01)\nat >> 20"
    running = kernel.submit(fill.format(1200))
    assert click(kernel) in (("limit", "memory=1792 MiB"), ("limit", "memory=2 GiB"))
    assert kernel.finish(running).value == 1192
    running = kernel.submit(f"kept = block\n{fill.format(1200)}")
    click(kernel, "no")
    assert kernel.finish(running).code == "memory_limit"


@pytest.mark.gvisor_only
def test_a_kernels_limits_fit_the_machine_within_the_policy_and_its_checkpoints_fit_a_smaller_one(
    kernels, policy
):
    kernel = kernels.start()
    profile = kernel.control("info")["profile"]
    assert 0 <= usable_memory() * 3 // 4 - profile["memory"] < 256 << 20
    assert kernel.value("import os; kept = 7; os.cpu_count()") == len(os.sched_getaffinity(0))
    kernel.ok("%checkpoint large")
    policy(ceilings={"memory": "1GiB", "cpus": 1})
    small = kernels.start()
    assert [small.control("info")["profile"][key] for key in ("memory", "cpus")] == [1 << 30, 1]
    assert small.value("%restore large\nkept") == 7
    policy()
    with Sandbox.create(preload=[]) as sandbox:
        assert sandbox.get_info().profile["memory"] == 4 << 30
