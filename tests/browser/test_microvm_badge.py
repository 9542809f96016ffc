import shutil

import pytest
from jupyter_client.kernelspec import KernelSpecManager
from playwright.sync_api import expect

from browser.sandbox_ui import SandboxUi
from support.microvm import MICROVM_KERNEL


@pytest.fixture
def offered(microvm, lab):
    """Only for this test: the others expect one sandboxed kernel in the launcher."""
    place = lab.root.parent / "data/kernels" / MICROVM_KERNEL
    shutil.copytree(KernelSpecManager().find_kernel_specs()[MICROVM_KERNEL], place)
    yield
    shutil.rmtree(place)


def test_the_badge_and_the_panel_say_that_emulation_is_for_testing(microvm, offered, lab, page):
    ui = SandboxUi(lab.notebook(page, MICROVM_KERNEL, ["%sandbox"]))
    is_emulated = microvm["accel"] == "tcg"
    ui.expect_badge(r"microVM \(for testing\), no network" if is_emulated else "microVM, no network")
    ui.run(0)
    ui.open_panel()
    expect(ui.panel.get_by_text("for testing only")).to_have_count(int(is_emulated))
    ui.screenshot("microvm")
