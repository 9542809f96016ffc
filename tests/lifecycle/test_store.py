"""Quota, a full disk, retention, and what clean-up keeps."""

import os
import shutil
from pathlib import Path

import pytest

from cellwall.store.home import Home
from support.kernels import cellwall, cellwall_json, wait_until

ON_SMALL_DISK = """
mount -t tmpfs -o size=400m none "$CELLWALL_HOME" && cd "$CELLWALL_HOME" && mkdir locks && touch locks/cleaned &&
for each in runtimes images environments templates; do ln -s "$0/$each" .; done && cd - >/dev/null && exec "$@"
"""


def test_past_the_quota_a_save_is_refused_and_nothing_is_lost(own_home, policy, kernels):
    policy(storage_quota="150MiB")
    kernel = kernels.start(preload=[])
    kernel.ok("x = 1\n%checkpoint a\n%checkpoint a")
    kernel.ok("import os; ballast = os.urandom(150 << 20)")
    for cell in ("%checkpoint b", "%hibernate", "%restore a"):
        result = kernel.run(cell)
        assert (result.code, result.error["state_lost"]) == ("quota_exceeded", False)
        assert "storage_quota of 150 MiB" in result.traceback
    write = "with open('big.bin', 'wb') as file: file.write(memoryview(ballast)[1 << 20 :])"
    refused = kernel.run(write)
    assert "Disk quota exceeded" in refused.traceback and "storage_quota" in refused.shown
    assert [each["name"] for each in cellwall_json("checkpoints")] == ["a"]
    cellwall("checkpoints", "delete", "a")
    assert kernel.ok(write).artifacts == ["big.bin"]


def test_a_full_disk_loses_no_checkpoint_no_variable_and_no_file(kernels, tmp_path):
    (small := tmp_path / "small").mkdir()
    wrapper = ["unshare", "-Urm", "sh", "-c", ON_SMALL_DISK, str(Home.current().path)]
    kernel = kernels.start(wrapper=wrapper, environ={"CELLWALL_HOME": str(small)})
    kernel.ok("x = 1\n%checkpoint a")
    kernel.ok("import os; ballast = os.urandom(30 << 20)")
    filler = Path(f"/proc/{kernel.pid}/root{small}/filler")
    for room in (20 << 20, 0):
        filler.write_bytes(b"")
        filler.write_bytes(bytes(shutil.disk_usage(filler.parent).free - room))
        for cell in ("x = 2\n%checkpoint a", "%hibernate"):
            result = kernel.run(cell)
            assert (result.code, result.error["state_lost"]) == ("checkpoint_failed", False)
            assert "is full" in result.traceback or "No space left" in result.traceback
            assert "nil pointer" not in result.traceback
    write = "with open('out.bin', 'wb') as file: file.write(b'x' * 100_000)"
    assert "No space left" in kernel.run(write).traceback and kernel.value("x") == 2
    filler.unlink()
    assert kernel.ok(write).artifacts == ["out.bin"]
    assert kernel.value("%restore a\nx") == 1


@pytest.mark.thorough
def test_checkpoints_outlast_upgrades_and_clean_up(empty_home, environment, policy, kernels, tmp_path):
    home, python = empty_home, {"python": environment.python}
    environment.install("thing", "VERSION = 1")
    (environment.packages / "thing" / "late.py").write_text("VERSION = 1")
    cellwall("setup", "--python", environment.python)
    running = kernels.start(notebook="running.ipynb", **python)
    saved = kernels.start(**python)
    saved.ok("import thing; open('kept.bin', 'w').write('1')\n%checkpoint named\n%checkpoint")
    saved.ok("open('expires.bin', 'w').write('2')")
    saved.shut_down()
    objects = set(os.listdir(home.objects))

    environment.install("thing", "VERSION = 2", "2.0")
    (environment.packages / "thing" / "late.py").write_text("VERSION = 22")
    with open(tmp_path / "programs" / "runsc", "ab") as runsc:
        runsc.write(b"another build")
    cellwall("setup", "--python", environment.python)
    assert 0 < len(set(os.listdir(home.objects)) - objects) <= 3
    assert running.value("import thing.late; thing.late.VERSION") == 1
    running.shut_down()

    policy(retention="1ms")
    removed = cellwall_json("gc")["removed"]
    policy()
    assert (removed["checkpoints"], removed["artifacts"]) == (1, 2)
    assert os.listdir(home.artifacts / "objects") == []
    kernel = kernels.start(**python)
    assert kernel.value("import thing; thing.VERSION") == 2
    assert kernel.value("%restore named\nimport thing.late; thing.late.VERSION, open('kept.bin').read()") == (
        1,
        "1",
    )
    kernel.shut_down()

    def stored():
        return [
            len([each for each in folder.iterdir() if each.is_dir()])
            for folder in (home.images, home.runtimes)
        ]

    assert stored() == [2, 2]
    cellwall("checkpoints", "delete", "named", "before-restore")
    cellwall("gc")
    wait_until(lambda: stored() == [1, 1])
