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
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE 127.0.0.2, EXCLUDE *.localhost",
]

FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    # So that a listener on loopback stands for any other.
    "media.peerconnection.ice.loopback": True,
    "network.lna.blocking": False,
}

VIEWPORT = {"width": 1280, "height": 900}

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("lab")) as server:
        yield server


# Playwright keeps an event loop running in this thread, so it must end before other tests start theirs.
@pytest.fixture(scope="module")
def driver():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def chromium(driver):
    with driver.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS) as browser:
        yield browser


@pytest.fixture(scope="module")
def firefox(driver):
    """The system's own build, which Playwright drives by WebDriver BiDi."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "Firefox is not installed."
    options = {"executable_path": program, "firefox_user_prefs": FIREFOX_PREFERENCES}
    with driver.firefox.launch(channel="moz-firefox", **options) as browser:
        yield browser


@pytest.fixture(scope="module")
def engine(request):
    """A module can run in others too, with `pytestmark = IN_EACH_BROWSER`."""
    return getattr(request, "param", "chromium")


@pytest.fixture(scope="module")
def new_page(engine, lab, request):
    """A context manager that gives a page, and afterwards stops the kernels that it started."""
    browser = request.getfixturevalue(engine)

    @contextmanager
    def opened():
        context = browser.new_context(viewport=VIEWPORT)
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
def everyday_page(engine, driver, lab, tmp_path, request):
    """The other pages are private windows, in which Chromium opens no connection ahead of need."""
    if engine != "chromium":
        yield request.getfixturevalue("page")
        return
    options = {"executable_path": shutil.which("chromium"), "args": CHROMIUM_FLAGS, "viewport": VIEWPORT}
    with driver.chromium.launch_persistent_context(tmp_path / "profile", **options) as context:
        context.set_default_timeout(PATIENCE * 1000)
        yield context.new_page()
    lab.stop_kernels()


@pytest.fixture
def errors(page):
    """No test may leave an error in the browser's console."""
    yield (found := console_errors(page))
    assert not found, "\n".join(found)
