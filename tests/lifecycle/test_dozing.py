"""An idle gVisor sandbox lets its timers fire late, and only an idle one."""

import time
from pathlib import Path

import psutil
import pytest

from support.kernels import wait_until


def is_dozing(kernel):
    family = psutil.Process(kernel.pid).children(recursive=True)
    (sentry,) = [each for each in family if each.cmdline()[:1] == ["runsc-sandbox"]]
    return int(Path(f"/proc/{sentry.pid}/timerslack_ns").read_text()) > 50_000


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
