"""An idle gVisor sandbox lets its timers fire late, and a working one does not."""

import os
import time
from pathlib import Path

import pytest

from support.kernels import wait_until
from support.traces import sentries


def sentry_of(kernel):
    (sentry,) = sentries(kernel.pid)
    return sentry.pid


def slack_in_ms(kernel):
    return int(Path(f"/proc/{sentry_of(kernel)}/timerslack_ns").read_text()) / 1e6


def is_dozing(kernel):
    return slack_in_ms(kernel) == 50


def stays_alert(kernel):
    return not any(time.sleep(0.1) or is_dozing(kernel) for _ in range(35))


@pytest.mark.thorough
def test_it_dozes_only_with_no_cell_and_no_background_work(kernel):
    wait_until(lambda: is_dozing(kernel))
    request = kernel.submit("import time; print('waiting', flush=True); time.sleep(600)")
    kernel.printed(request, "waiting")
    assert stays_alert(kernel)
    kernel.manager.interrupt_kernel()
    kernel.finish(request)
    kernel.ok("""
import threading
def work(stop):
    while not stop.wait(0.002): sum(range(20_000))
threading.Thread(target=work, args=[stop := threading.Event()]).start()
""")
    assert stays_alert(kernel)
    kernel.ok("stop.set()")
    wait_until(lambda: is_dozing(kernel))


def test_gvisors_threads_do_not_preempt_each_other(kernel):
    assert os.sched_getscheduler(sentry_of(kernel)) == os.SCHED_BATCH
    assert os.sched_getscheduler(kernel.pid) == os.SCHED_OTHER
