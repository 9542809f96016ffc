import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from browser.lab import PATIENCE, running_lab
from browser.sandbox_ui import console_errors

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-quic",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    # No test can cause a name look-up, whatever a page asks for.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("lab")) as server:
        yield server


# Playwright keeps an event loop running in this thread, so it must end before other tests start theirs.
@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def new_page(chromium, lab):
    """A context manager that gives a page, and afterwards stops the kernels that it started."""

    @contextmanager
    def opened():
        context = chromium.new_context(viewport={"width": 1280, "height": 900})
        context.set_default_timeout(PATIENCE * 1000)
        try:
            yield context.new_page()
        finally:
            context.close()
            lab.stop_kernels()

    return opened


@pytest.fixture
def page(new_page):
    with new_page() as opened:
        yield opened


@pytest.fixture
def errors(page):
    """No test may leave an error in the browser's console."""
    yield (found := console_errors(page))
    assert not found, "\n".join(found)
