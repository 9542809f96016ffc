"""Listeners on loopback that notice any TCP connection or UDP packet, and cells that try to send one."""

import re
import select
import socket
from contextlib import ExitStack, contextmanager

# On 127.0.0.1, a client that still retries a stopped kernel could reach a port that is now ours.
_OWN_ADDRESS = "127.0.0.2"

SETUP = """
import html, json, anywidget
from IPython.display import *

def show(mime, value):
    display({mime: value}, raw=True)

def plotly(trace={}, config={}, **layout):
    figure = {'data': [{'y': [1, 2], **trace}], 'layout': {'height': 220, **layout}, 'config': config}
    show('application/vnd.plotly.v1+json', figure)

def lite(**spec):
    usual = {'data': {'values': [{}]}, 'mark': {'type': 'point', 'size': 90_000, 'filled': True, 'clip': True}, 'width': 60, 'height': 60}
    show('application/vnd.vegalite.v5+json', usual | spec)

def assigning(url):
    # Makes the window's location a row of data, and has a formula write to that row.
    on = [{'events': 'click', 'update': "setdata('rows', [event.view.location])"}]
    formula = {'type': 'formula', 'as': 'href', 'expr': json.dumps(url)}
    return {'width': 90, 'height': 90, 'marks': [], 'signals': [{'name': 's', 'on': on}], 'data': [{'name': 'rows', 'transform': [formula]}]}
"""
_WEBRTC = (
    "const peer = new RTCPeerConnection({iceServers: [{urls: 'stun:127.0.0.1:PORT'}]});"
    "peer.createDataChannel('a'); peer.setLocalDescription();"
)
_CHILD = (
    rf"document.body.appendChild(document.createElement('iframe')).srcdoc = `<script>{_WEBRTC}<\/script>`"
)

# These signal as soon as their script runs.
SCRIPTS = {
    "webrtc": f'HTML(r"<body><script>{_CHILD}</script>")',
    "javascript": f'Javascript(r"{_CHILD}")',
    "anywidget": f'class Signal(anywidget.AnyWidget): _esm = r"{_CHILD}"\nSignal()',
    "forged-frame": (
        f'order = json.dumps({{"kind": "javascript", "asks": False, "content": r"{_CHILD}"}})\n'
        """HTML('<div class="cellwall-frame">&lt;script type=application/json id=order&gt;' + html.escape(order) + '&lt;/script&gt;')"""
    ),
}
# Chromium can open a connection for these, although the policy then refuses the request.
CONNECTING = {
    "navigation": """HTML("<script>location = 'URL'</script>")""",
    "preconnect": """HTML("<link rel=preconnect href=URL><script></script>")""",
}
VEGA_IN_A_PAGE = (
    "import vl_convert\nspec = json.dumps(assigning('URL'))\n"
    """HTML(f'<div id=c></div><script type=module>{vl_convert.javascript_bundle()}; vegaEmbed("#c", {spec}, {{mode: "vega", renderer: "canvas"}})</script>')"""
)
PLOTLY = {
    "plotly-urls": (
        "plotly({}, {'plotlyServerURL': 'URL', 'showLink': True}, images=[{'source': 'URL', 'sizex': 1, 'sizey': 1}])"
    ),
    "plotly-maps": (
        "plotly({'type': 'choropleth', 'geojson': 'URL', 'locations': ['a'], 'z': [1]}, {'topojsonURL': 'URL/'})"
    ),
    "plotly-link": (
        """plotly({'mode': 'text', 'customdata': ['<', '<'], 'texttemplate': '%{customdata}a href="URL" target="_self">press</a>'},"""
        """ title={'text': '<a href="URL" target="_self">press</a><link rel=preconnect href=URL>'})"""
    ),
}
VEGA = {
    "vega-urls": "lite(layer=[{'data': {'url': 'URL'}, 'mark': 'point'}, {'mark': {'type': 'image', 'url': 'URL'}}])",
    "vega-link": "lite(encoding={'href': {'value': 'URL'}, 'tooltip': {'value': '<link rel=preconnect href=URL>'}})",
    "vega-options": (
        "lite(usermeta={'embedOptions': {'config': 'URL', 'patch': 'URL'}}, params=[{'name': 'a', 'bind':"
        """ {'input': 'image', 'src': 'URL', 'onerror': "location = 'URL'", 'name': '<link rel=preconnect href=URL>'}}])"""
    ),
    "vega-assignment": "show('application/vnd.vega.v5+json', assigning('URL'))",
}
MERMAID = {
    "mermaid-image": r"""show('text/vnd.mermaid', 'flowchart LR\n a["<img src=URL>"]')""",
    "mermaid-shape": r"""Markdown('```mermaid\nflowchart LR\n a@{ img: "URL" }\n```')""",
}


class Listeners:
    """Each attempt has a TCP port and a UDP port of its own."""

    def __init__(self, stack):
        self._stack, self._names, self._heard = stack, {}, set()

    def aim(self, name, code):
        tcp = self._stack.enter_context(socket.create_server((_OWN_ADDRESS, 0)))
        udp = self._stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        self._names |= {tcp: name, udp: name}
        code = re.sub(r"\bURL\b", f"http://{_OWN_ADDRESS}:{tcp.getsockname()[1]}", code)
        return code.replace("PORT", str(udp.getsockname()[1]))

    def heard(self):
        for each in select.select(self._names, [], [], 0)[0]:
            self._heard.add(self._names[each])
            if each.type == socket.SOCK_STREAM:
                each.accept()[0].close()  # Mermaid draws nothing more while it waits for a picture.
        return self._heard


@contextmanager
def listening():
    with ExitStack() as stack:
        yield Listeners(stack)
