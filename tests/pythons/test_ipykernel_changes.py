"""Copies of ipykernel and IPython, doctored as a minor release might change them."""

import json
import re

import pytest

from cellwall import SandboxError
from support.kernels import cellwall

thorough = pytest.mark.thorough


def doctor(environment, package, pattern, replacement):
    changed = 0
    for path in (environment.packages / package).rglob("*.py"):
        text, count = re.subn(pattern, replacement, path.read_text())
        if count:
            path.write_text(text)
        changed += count
    assert changed


def rename(environment, package, name):
    doctor(environment, package, rf"\b{name}\b", f"{name}_renamed")


@pytest.mark.parametrize(
    ("package", "name"),
    [
        ("ipykernel", "control_handlers"),
        pytest.param("ipykernel", "shell_handlers", marks=thorough),
        pytest.param("ipykernel", "pre_handler_hook", marks=thorough),
        pytest.param("ipykernel", "init_iopub", marks=thorough),
        pytest.param("IPython", "input_hist_parsed", marks=thorough),
    ],
)
def test_a_required_name_that_is_gone_fails_the_start_with_a_remedy(kernels, environment, package, name):
    rename(environment, package, name)
    message = rf"cannot use {package.lower()} \d.* has no {name}\. .* {environment.python} install '{package.lower()}=="
    with pytest.raises(SandboxError, match=message):
        kernels.start(python=environment.python)


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        pytest.param(
            r"result = handler\(self\.control_stream, idents, msg\)",
            "result = getattr(self, msg_type)(self.control_stream, idents, msg)",
            "cellwall_refresh_request got no reply",
            marks=thorough,
        ),
        pytest.param(
            r"self\.shell_socket, self\.shell_port\)",
            "self.shell_socket, 99)",
            "shell channel does not listen where it was told",
            marks=thorough,
        ),
    ],
    ids=["control", "address"],
)
def test_a_change_that_would_leave_requests_unanswered_fails_the_start(
    kernels, environment, pattern, replacement, message
):
    doctor(environment, "ipykernel", pattern, replacement)
    with pytest.raises(SandboxError, match=message):
        kernels.start(python=environment.python)


@pytest.mark.parametrize(
    "names",
    [
        ("_execute_sleep", "_is_master_process", "_buffers"),
        pytest.param(("_rotate_buffers",), marks=thorough),
        pytest.param(("_events",), marks=thorough),
    ],
    ids="+".join,
)
@pytest.mark.thorough
def test_without_the_names_behind_short_cuts_cells_work_and_doctor_says_so(kernels, environment, names):
    for name in names:
        rename(environment, "ipykernel", name)
    result = kernels.start(python=environment.python).ok("print('a'); display('b'); print('c')")
    assert [each["msg_type"] for each in result.messages][2:-1] == ["stream", "display_data", "stream"]
    assert (result.stdout, result.stderr) == ("a\nc\n", "")
    findings = json.loads(
        cellwall("doctor", "--json", "--preload=none", "--python", environment.python).stdout
    )
    (finding,) = [each for each in findings if each["subject"] == "ipykernel"]
    assert finding["verdict"] == "weak" and all(name in finding["detail"] for name in names)


def test_the_installed_ipykernel_offers_every_short_cut(kernel):
    assert kernel.value("from cellwall_guest.kernel.internals import forgone; forgone") == []
