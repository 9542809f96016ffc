import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from cellwall import SandboxError
from support.kernels import Kernels

DRAWS = """
import multiprocessing, numpy, os, random, tempfile, uuid
[random.random(), float(numpy.random.rand()), str(uuid.uuid4()), os.urandom(8), tempfile.mktemp(),
 bytes(multiprocessing.current_process().authkey), get_ipython().kernel.session.session, os.environ["WHO"]]
"""


def test_each_start_has_its_own_random_state_environment_and_ids(kernels):
    first, second = (kernels.start(env={"WHO": who}, preload=None).run(DRAWS) for who in ("one", "two"))
    assert all(a != b for a, b in zip(first.value, second.value, strict=True))
    assert first.reply["header"]["session"] != second.reply["header"]["session"]


def test_preloaded_modules_are_imported_but_not_named(kernels):
    kernel = kernels.start(preload=None)
    assert kernel.value("import sys; 'pandas' in sys.modules, 'pandas' in dir()") == (True, False)


def test_a_seeded_sequence_goes_on_after_a_restore(kernel):
    draw = "random.random(), float(numpy.random.rand())"
    kernel.ok("import numpy, random; random.seed(1); numpy.random.seed(1)\n%checkpoint seeded")
    assert kernel.value(draw) == kernel.value(f"%restore seeded\n{draw}")


@pytest.mark.thorough
@pytest.mark.gvisor_only
def test_ten_kernels_at_once_build_one_template(empty_home, environment, folder, capfd):
    def start_and_ask(number):
        with Kernels(folder) as kernels:
            return kernels.start(python=environment.python, notebook=f"{number}.ipynb").value(f"{number}")

    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(start_and_ask, range(10))) == list(range(10))
    log = capfd.readouterr().err
    assert (log.count("Listing the environment"), log.count("keep as a template")) == (1, 1)
    (template,) = empty_home.templates.iterdir()

    os.truncate(template / "checkpoint.img", 100)
    assert start_and_ask(10) == 10, "a damaged template is built again"

    with Kernels(folder) as kernels, pytest.raises(SandboxError, match="No module named 'absent'"):
        kernels.start(python=environment.python, preload=["absent"])
