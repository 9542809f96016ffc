"""A forked supervisor is as good as one that was started anew."""

import os
import resource
import signal

import psutil
import pytest

from cellwall.client.nursery import Forked, nursery
from support.kernels import wait_until
from support.traces import Traces, is_alive

pytestmark = pytest.mark.gvisor_only


def process_of(kernel):
    return kernel.manager.provisioner.process


def forked(kernels, **options):
    """The first starts do not use the nursery, and none waits for it."""

    def start():
        kernel = kernels.start(**options)
        return kernel if isinstance(process_of(kernel), Forked) else kernel.shut_down(now=True)

    return wait_until(start)


def test_it_has_its_own_variables_session_and_exit_status(kernels):
    first = forked(kernels, environ={"TZ": "Asia/Tokyo"})
    second = forked(kernels, environ={"TZ": "America/Lima"}, notebook="second.ipynb")
    assert [each.value("import os; os.environ['TZ']") for each in (first, second)] == [
        "Asia/Tokyo",
        "America/Lima",
    ]
    assert psutil.Process(first.pid).ppid() == psutil.Process(second.pid).ppid() != os.getpid()
    assert [os.getsid(each.pid) for each in (first, second)] == [first.pid, second.pid]
    processes, traces = [process_of(first), process_of(second)], Traces(second.pid, second.run_folder)
    first.shut_down()
    second.shut_down(now=True)
    assert [each.wait(60) for each in processes] == [0, -signal.SIGKILL]
    traces.wait_until_gone()


def test_kernels_outlive_their_nursery_and_another_takes_its_place(kernels):
    kernel = forked(kernels)
    kernel.ok("x = 1")
    (parent := psutil.Process(kernel.pid).parent()).kill()
    wait_until(lambda: not is_alive(parent))
    assert kernel.manager.is_alive() and kernel.value("x") == 1
    later = forked(kernels, notebook="later.ipynb")
    successor = psutil.Process(later.pid).parent()
    assert successor != parent and later.value("2") == 2
    nursery.close()
    for each in (kernel, later):
        each.shut_down()
    wait_until(lambda: not is_alive(successor))


def test_a_limit_that_the_caller_has_lowered_since_is_inherited(kernels):
    forked(kernels)
    usual = resource.getrlimit(resource.RLIMIT_MSGQUEUE)
    resource.setrlimit(resource.RLIMIT_MSGQUEUE, lowered := (usual[0] - 1, usual[1]))
    try:
        assert psutil.Process(kernels.start().pid).rlimit(resource.RLIMIT_MSGQUEUE) == lowered
    finally:
        resource.setrlimit(resource.RLIMIT_MSGQUEUE, usual)
