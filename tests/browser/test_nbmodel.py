"""With jupyter-server-nbmodel the server runs a page's cells, and sends no cell id."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect
from uv import find_uv_bin

from browser.lab import running_lab
from browser.sandbox_ui import SandboxUi

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    added = tmp_path_factory.mktemp("nbmodel")
    install = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", added, "jupyter-server-nbmodel==0.2.*"], check=True)
    places = {"PYTHONPATH": "", "JUPYTER_PATH": "share/jupyter", "JUPYTER_CONFIG_PATH": "etc/jupyter"}
    with pytest.MonkeyPatch.context() as patch:
        for name, below in places.items():
            patch.setenv(name, str(added / below), prepend=":")
        with running_lab(tmp_path_factory.mktemp("lab")) as server:
            yield server


@pytest.fixture
def page(chromium, lab):
    with chromium.new_context() as context:
        yield context.new_page()


def test_a_card_and_a_rewind_find_their_cell(lab, page):
    ui = SandboxUi.new(lab, page, "x = ['kept']", "print(open('.hidden').read())", "x.clear()", "x")
    (ui.folder / ".hidden").write_text("granted")
    with page.expect_request("**/api/kernels/*/execute*"):
        ui.run(0)
    ui.start(1)
    expect(ui.requests(1)).to_contain_text("The cell waits")
    ui.requests(1).get_by_role("button", name="Allow:").click()
    expect(ui.notebook.output(1)).to_contain_text("granted")
    ui.run(2)
    ui.press("Rewind to before this cell", ui.cells.nth(2))
    ui.expect_stale(2)
    expect(ui.run(3)).to_contain_text("kept")
