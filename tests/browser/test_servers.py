"""A server that a cell starts, opened in a tab of its own."""

from urllib.parse import urlsplit

import pytest
import requests
from playwright.sync_api import expect

from browser.lab import wait_until
from browser.sandbox_ui import SandboxUi
from support.environments import make_uv_environment
from support.small_world import Site

SERVE = """
import http.server, threading
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header('Content-Type', 'text/javascript' if '.js' in self.path else 'text/html')
        self.send_header('Link', '<CANARY/link>; rel=preload; as=image')
        self.end_headers()
        self.wfile.write(f'// <h1>Served</h1>{self.headers}'.encode() if '.js' not in self.path else b'')
    def log_message(*args): pass
threading.Thread(target=http.server.ThreadingHTTPServer(('127.0.0.1', 8050), Page).serve_forever).start()
"""
BOARD = """
from tensorboard.summary import Writer
writer = Writer('logs')
for step in range(5): writer.add_scalar('loss', 1 / (step + 1), step)
writer.close()
%load_ext tensorboard
%tensorboard --logdir logs --load_fast=false
"""
APP = """
open('app.py', 'w').write("import streamlit as st\\nst.write('Pressed' if st.button('Press') else 'Waiting')")
!streamlit run app.py --server.headless true --server.address localhost --browser.gatherUsageStats false
"""
DASH = """
from dash import Dash, Input, Output, html
app = Dash(); app.layout = [html.Button('Press', id='press'), html.P(id='said')]
app.callback(Output('said', 'children'), Input('press', 'n_clicks'))(lambda n: 'Pressed' if n else 'Waiting')
app.run()
"""
GRADIO = """
import gradio
with gradio.Blocks(analytics_enabled=False) as blocks:
    gradio.Button('Press').click(lambda: 'Pressed', outputs=gradio.Markdown())
blocks.launch()
"""
DASK = """
from distributed import Client
client = Client(n_workers=1)
client.submit(sum, [1, 2]).result()
"""
REACHES = "url => fetch(url, {credentials: 'include', mode: 'no-cors'}).then(() => true, () => false)"


def opened(ui, index, port):
    ui.start(index)
    card = ui.requests(index).filter(has_text=f"Open the server on port {port}?")
    card.wait_for()
    ui.screenshot(f"port-{port}")
    with ui.page.context.expect_page() as tab:
        ui.press(f"Allow: {port}", card)
    return tab.value


def test_a_page_is_its_users_alone_and_reaches_neither_jupyter_nor_elsewhere(lab, page):
    with Site("127.0.0.1", 0) as canary:
        elsewhere = f"http://127.0.0.1:{canary.port}"
        ui = SandboxUi.new(lab, page, SERVE.replace("CANARY", elsewhere))
        tab = opened(ui, 0, 8050)
        expect(tab.locator("h1")).to_have_text("Served")
        assert urlsplit(tab.url).hostname.endswith(".localhost") and "cookie" not in tab.content().lower()
        targets = f"{lab.url}api/contents", f"{elsewhere}/fetched"
        assert [tab.evaluate(REACHES, each) for each in (*targets, "/")] == [False, False, True]
        assert tab.evaluate("[opener, open('/'), document.cookie]") == [None, None, ""]
        assert not tab.evaluate(
            "navigator.serviceWorker.register('/worker.js').then(() => true, () => false)"
        )
        assert canary.heard == []
        assert [page.evaluate(REACHES, each) for each in targets] == [True, True]
    own = urlsplit(tab.url)
    assert requests.get(f"http://127.0.0.1:{own.port}/", headers={"Host": own.netloc}).status_code == 403
    with page.expect_response(tab.url) as from_another_site:
        page.evaluate(REACHES, tab.url)
    assert from_another_site.value.status == 403
    ui.open_panel()
    expect(ui.section("Grants")).to_contain_text("Server · this kernel")
    ui.press("Withdraw: port 8050", ui.section("Grants"))
    wait_until(lambda: tab.reload().status == 403, "the page to close")


@pytest.mark.thorough
@pytest.mark.timeout(600)
def test_tensorboard_and_streamlit_open(lab, page, tmp_path):
    environment = make_uv_environment(
        tmp_path / "env", "ipykernel", "tensorboard", "setuptools<81", "streamlit"
    )
    lab.add_kernel("boards", "--display-name=Boards", f"--python={environment.python}")
    ui = SandboxUi(lab.notebook(page, "boards", [BOARD, APP]))
    board = opened(ui, 0, 6006)
    expect(board.locator("scalar-card").first).to_contain_text("loss")
    expect(ui.notebook.output(0)).to_contain_text("this page is served on port 6006")
    app = opened(ui, 1, 8501)
    app.get_by_role("button", name="Press").click()
    expect(app.locator("body")).to_contain_text("Pressed")


@pytest.mark.thorough
@pytest.mark.timeout(600)
def test_dash_gradio_and_dasks_dashboard_open(lab, page, tmp_path):
    environment = make_uv_environment(tmp_path / "env", "ipykernel", "dash", "gradio", "distributed", "bokeh")
    lab.add_kernel("apps", "--display-name=Apps", f"--python={environment.python}")
    ui = SandboxUi(lab.notebook(page, "apps", [DASH, GRADIO, DASK]))
    for index, port in enumerate((8050, 7860)):
        app = opened(ui, index, port)
        app.get_by_role("button", name="Press").click()
        expect(app.locator("body")).to_contain_text("Pressed")
        expect(ui.notebook.output(index)).to_contain_text(f"this page is served on port {port}")
    expect(opened(ui, 2, 8787).locator("canvas").first).to_be_visible()
