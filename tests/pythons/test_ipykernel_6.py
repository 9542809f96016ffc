"""A uv-made `python=` environment with ipykernel 6.29. The conformance suite runs on one too."""

import pytest

from cellwall import Sandbox
from support.environments import make_uv_environment

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return make_uv_environment(tmp_path_factory.mktemp("venv"), "ipykernel==6.29.*", "ipywidgets").python


@pytest.fixture
def kernel(kernels, python):
    return kernels.start(python=python)


def test_cells_take_input_and_interrupts(kernel):
    assert kernel.value("import ipykernel; ipykernel.version_info[:2]") == (6, 29)
    request = kernel.submit("name = input(); print('busy', flush=True)\nwhile True: pass", allow_stdin=True)
    kernel.client.get_stdin_msg(timeout=60)
    kernel.client.input("Zoë")
    kernel.printed(request, "busy")
    kernel.manager.interrupt_kernel()
    assert kernel.finish(request).content["ename"] == "KeyboardInterrupt"
    assert kernel.value("name") == "Zoë"


def test_widgets_come_back_with_a_checkpoint_and_work_after_sleep(kernel):
    slider, image = kernel.value(
        "import ipywidgets as w; slider, image = w.IntSlider(3), w.Image(value=b'\\x89PNG\\r\\n\\x1a\\n')\n"
        "slider.model_id, image.model_id\n%checkpoint a"
    )
    kernel.ok("slider.value = 5; image.close()")
    kernel.ok("%restore a")
    opened = kernel.published(lambda m: m["msg_type"] == "comm_open" and m["content"]["comm_id"] == image)
    assert opened["content"]["data"]["buffer_paths"] == [["value"]]
    assert bytes(opened["buffers"][0]) == b"\x89PNG\r\n\x1a\n"
    assert kernel.value("slider.value\n%hibernate") == 3
    assert kernel.state == "hibernated"
    update = {"comm_id": slider, "data": {"method": "update", "state": {"value": 7}, "buffer_paths": []}}
    kernel.finish(kernel.send("comm_msg", update), replied=False)
    assert kernel.value("slider.value") == 7


def test_subshells_are_not_advertised_and_a_request_for_one_says_why(kernel):
    for _ in ("awake", "asleep"):
        assert "kernel subshells" not in kernel.ask("kernel_info_request")["supported_features"]
        reply = kernel.ask("create_subshell_request", channel="control")
        assert reply["status"] == "error" and "need ipykernel 7" in reply["evalue"]
        assert kernel.ask("list_subshell_request", channel="control")["subshell_id"] == []
        kernel.ok("%hibernate")


def test_a_subshell_from_before_a_restore_to_ipykernel_6_fails_its_cell_alone(kernels, python):
    older = kernels.start(python=python)
    older.ok("x = 1\n%checkpoint older")
    older.shut_down()
    kernel = kernels.start()
    subshell = kernel.ask("create_subshell_request", channel="control")["subshell_id"]
    kernel.ok("%restore older")
    assert "need ipykernel 7" in kernel.run("x", subshell=subshell).content["evalue"]
    assert kernel.value("x") == 1


def test_the_sdk_moves_files_and_runs_commands(python):
    with Sandbox.create(python=python, preload=[]) as sandbox:
        sandbox.files.write("in.txt", "hello")
        assert sandbox.commands.run("tr a-z A-Z < in.txt | tee out.txt").stdout == "HELLO"
        assert sandbox.files.read("out.txt") == "HELLO"
