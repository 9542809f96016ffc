"""Cellwall's parts of a notebook page, found as a user finds them: by role and label."""

import os
import re
from pathlib import Path

from playwright.sync_api import expect

from browser.lab import Notebook
from support.kernels import SANDBOX

# Each of these appears with a stock kernel too, and with the extension disabled.
_JUPYTERS_OWN = re.compile(
    r"Comm not found for comm id"  # JupyterLab, when a second tab asks a kernel for its widgets.
    r"|Unrecognized Content-Security-Policy directive 'webrtc'"  # Ours, for the browsers that know it.
    r"|Failed to restore the file browser|Cannot read properties of undefined \(reading 'schema'\)"  # Notebook.
)
# The browser logs each 404, also the one for a list that was asked for just as its kernel stopped.
_KERNEL_HAS_GONE = re.compile(r"Failed to load resource.* 404 .*/sandboxes/[^/]+/(steps|transcripts)\b")


def console_errors(page):
    """A list that fills as the page, or another in its context, reports errors."""
    errors = []

    def note(text):
        if not (_JUPYTERS_OWN.match(text) or _KERNEL_HAS_GONE.match(text)):
            errors.append(text)

    page.context.on("weberror", lambda failure: note(str(failure.error)))
    page.context.on(
        "console", lambda said: said.type == "error" and note(f"{said.text} {said.location['url']}")
    )
    return errors


class SandboxUi:
    def __init__(self, notebook):
        self.notebook, self.page = notebook, notebook.page
        self.folder = (notebook.lab.root / notebook.path).parent
        self.panel = self.page.get_by_role("region", name="Sandbox", exact=True)
        self.dialog = self.page.locator(".jp-Dialog")
        self.front = self.page.locator(".jp-NotebookPanel:has(.jp-Notebook:visible)")
        self.badge = self.front.get_by_role("button", name=re.compile("^Sandbox: "))
        self.cells = self.front.locator(".jp-CodeCell")

    @classmethod
    def new(cls, lab, page, *cells):
        ui = cls(lab.notebook(page, SANDBOX, cells))
        ui.expect_badge("sleeps in")
        return ui

    @classmethod
    def open(cls, lab, page, path):
        (notebook := Notebook(lab, page, path)).open()
        (ui := cls(notebook)).expect_badge("sleeps in")
        return ui

    def rest(self, method, route, body=None):
        """Call a route of this notebook's sandbox, as another program would."""
        kernel = self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.id")
        return self.notebook.lab.api(method, f"sandboxes/{kernel}/{route}", body, prefix="cellwall/v1")

    def requests(self, index=None):
        """The cards under one code cell, or under any."""
        cells = self.cells if index is None else self.cells.nth(index)
        return cells.locator("> .cw-Requests").get_by_role("group")

    def in_another_tab(self):
        notebook = Notebook(self.notebook.lab, self.page.context.new_page(), self.notebook.path)
        notebook.open()
        return SandboxUi(notebook)

    def expect_badge(self, pattern):
        expect(self.badge).to_have_attribute("aria-label", re.compile(pattern))

    def open_panel(self):
        self.badge.click()
        expect(self.panel).to_be_visible()

    def section(self, title):
        return self.panel.get_by_role("region", name=title)

    def checkpoints(self):
        """The timeline's entries, without its steps."""
        return self.section("Sandbox checkpoints").locator("li:not([data-kind=step])")

    def press(self, label, within=None):
        (within or self.panel).get_by_role("button", name=label, exact=True).click()

    def answer(self, button, text=None, saying=""):
        """Answer the dialog that says this, and wait until it has gone."""
        expect(self.dialog).to_contain_text(saying)
        shown = self.dialog.element_handle()
        if text is not None:
            self.dialog.get_by_role("textbox").fill(text)
        self.dialog.get_by_role("button", name=button).click()
        shown.wait_for_element_state("hidden")

    def run(self, index):
        """Run a cell to its end, and give its output area."""
        self._select(index)
        self.notebook.command("notebook:run-cell")
        return self.cells.nth(index).locator(".jp-Cell-outputArea")

    def start(self, index=None):
        """Run a cell, or all, without waiting for the end."""
        self._select(index or 0)
        command = "notebook:run-all-cells" if index is None else "notebook:run-cell"
        self.page.evaluate("name => { jupyterapp.commands.execute(name).catch(() => null) }", command)

    def _select(self, index):
        # JupyterLab drops a run that comes while it is still connecting.
        self.page.wait_for_function(
            "jupyterapp.shell.currentWidget.sessionContext.kernelDisplayStatus === 'idle'"
        )
        self.page.evaluate(
            "index => { jupyterapp.shell.currentWidget.content.activeCellIndex = index }", index
        )

    def checkpoint(self, name):
        self.press("Create sandbox checkpoint")
        self.answer("Create", name)
        expect(self.panel.get_by_role("button", name=f"Restore: {name}", exact=True)).to_be_enabled()

    def expect_stale(self, *indexes):
        self.page.wait_for_function(
            """wanted => jupyterapp.shell.currentWidget.content.widgets
                .flatMap((cell, index) => cell.node.dataset.cellwallStale ? [index] : []).join() === wanted""",
            arg=",".join(map(str, indexes)),
        )

    def card(self, path):
        return self.front.get_by_role("group", name=f"Artifact {path}", exact=True)

    def download(self, label, within):
        with self.page.expect_download() as started:
            self.press(label, within)
        return started.value.suggested_filename, Path(started.value.path()).read_text()

    def screenshot(self, name):
        if folder := os.environ.get("CELLWALL_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder, f"{name}.png"))
