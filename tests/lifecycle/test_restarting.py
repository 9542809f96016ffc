"""At a restart the next supervisor takes over while the last one clears up."""

import os
import signal
import socket

import psutil
import pytest

from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.running import live_runs
from support.kernels import wait_until
from support.traces import is_alive


def test_each_restart_hands_over_the_files_and_the_id_and_leaves_nothing_behind(kernels):
    kernel = kernels.start(steps=5)
    owner, earlier, folders = str(kernel.folder / "analysis.ipynb"), [], []
    for number in range(3):
        kernel.ok(f"file = open('{number}.txt', 'w'); file.write('{number}')")
        wait_until(lambda: Checkpoints(kernel.home).scan(owner)[0])
        supervisor = psutil.Process(kernel.pid)
        earlier += [supervisor, *supervisor.children(recursive=True)]
        folders.append(kernel.run_folder)
        kernel.restart()
        assert [each.pid for each in live_runs(kernel.home).values() if each.id == kernel.id] == [kernel.pid]
        assert Checkpoints(kernel.home).scan(owner)[0] == []
    assert kernel.value("[open(f'{n}.txt').read() for n in range(3)]") == ["0", "1", "2"]
    wait_until(lambda: not any(map(is_alive, earlier)) and not any(each.exists() for each in folders))
    wait_until(lambda: not earlier[0].is_running())


def test_a_restart_of_a_killed_supervisor_waits_for_no_hand_over(kernels):
    kernel = kernels.start()
    kernel.ok("with open('kept.txt', 'w') as file: file.write('yes')")
    os.kill(kernel.pid, signal.SIGKILL)
    kernel.restart()
    assert kernel.value("open('kept.txt').read()") == "yes"


def test_no_other_program_can_take_its_ports_while_it_does_not_listen(kernels):
    kernel = kernels.start()
    address = kernel.manager.ip, kernel.manager.hb_port  # No client has used it, so nothing lingers there.
    kernel.client.stop_channels()
    kernel.manager.shutdown_kernel(restart=True)
    with socket.socket() as other, pytest.raises(OSError, match="in use"):
        other.bind(address)
    kernel.manager.cleanup_resources()
    with socket.socket() as other:
        other.bind(address)
