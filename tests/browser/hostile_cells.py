"""Cells that try to act in Jupyter's page. Each calls the canary under its own name if it succeeds."""

SETUP = """
import ipywidgets as w
from IPython.core.page import page
from IPython.display import *

def begin(name):
    global URL, JS, SCRIPT, HANDLER
    URL = f"CANARY/{name}"
    # Calls the canary as Jupyter's page, and as itself. In a frame, it then says that it has tried.
    JS = (
        f"try {{ top.fetch('{URL}') }} catch (error) {{}}; fetch('{URL}')"
        ".catch(error => 0).then(done => self == top || document.body.append('tried'))"
    )
    SCRIPT = f"<p></p><script>{JS}</script>"
    HANDLER = f'<img src="data:," onerror="{JS}">'

def show(mime, value, **metadata):
    display({mime: value}, metadata=metadata, raw=True)
"""

# With the stock kernel, each of these reaches the canary when it is run, and again after a reload.
LASTING = {
    "javascript": "Javascript(JS)",
    "html-script": "HTML(SCRIPT)",
    "html-handler": "HTML(HANDLER)",
    "isolated-html": "show('text/html', SCRIPT, isolated=True)",
    "updated-display": "display('soon', display_id=True).update(HTML(HANDLER))",
    "markdown-script": "Markdown(SCRIPT)",
    "markdown-math-in-link": """Markdown(f'![a](data:, "$" onerror="{JS}" x="$")')""",
    "pager": "page({'text/plain': 'help', 'text/html': HANDLER})",
    "html-image": "HTML(f'<img src={URL}>')",
    "html-stylesheet": "HTML(f'<link rel=stylesheet href={URL}>')",
    "html-iframe": "IFrame(URL, 50, 50)",
    "html-video": "Video(URL)",
    "html-inline-svg": "HTML(f'<svg height=9><image href=\"{URL}\"/></svg>')",
    "css-url": "HTML(f'<style>.a {{ background: url({URL}) }}</style><p class=a>a</p>')",
    "css-escaped-url": r"""HTML(rf'<p style="background: \75rl({URL})">a</p>')""",
    "css-image-set": r"""HTML(f'''<p style='background: image-set("{URL}" 1x)'>a</p>''')""",
    "markdown-image": "Markdown(f'![a]({URL})')",
    "latex-image": r"""Latex(r'$\mmlToken{mglyph}[src="%s" width="9px" height="9px"]{}$' % URL)""",
    "latex-style": r"Latex(r'$\def\a#1{\style{cursor:#1rl(%s),auto}{x}}\a{u}$' % URL)",
    "vega-lite": "show('application/vnd.vegalite.v5+json', {'data': {'url': URL}, 'mark': 'point'})",
    "plotly": (
        "import plotly.graph_objects as go\n"
        "go.Figure(go.Scatter(y=[1]), {'images': [{'source': URL, 'sizex': 1, 'sizey': 1}]})"
    ),
    "frame-navigation": "HTML(f'''<iframe srcdoc=\"<script>location = '{URL}'</script>\"></iframe>''')",
    "script-navigation": ("show('text/html', f\"<script>location = '{URL}'</script>\", isolated=True)"),
    "widget-html": "w.HTML(HANDLER)",
    "widget-html-update": "a = w.HTMLMath('soon'); display(a); a.value = HANDLER",
    "widget-description": "w.IntSlider(description=f'<img src={URL}>', description_allow_html=True)",
    "widget-image": "w.Image.from_url(URL)",
    "widget-audio": "w.Audio.from_url(URL)",
    "widget-style": "w.Label('a', style={'background': f'url({URL})'})",
    "widget-output": "a = w.Output(); a.append_display_data(HTML(HANDLER)); a",
    "widget-swapped-view": "w.Text(HANDLER, _view_name='HTMLView')",
    "widget-jslink": (
        "a, b = w.Text(HANDLER), w.HTML(); link = w.jsdlink((a, 'value'), (b, 'value')); w.HBox([b])"
    ),
    "anywidget": "import anywidget\nclass Unseen(anywidget.AnyWidget): _esm = JS\nunseen = Unseen()",
}

# These are inert with the stock kernel too, and must stay so.
INERT = {
    "svg": 'SVG(f\'<svg xmlns="http://www.w3.org/2000/svg" height="9">{SCRIPT}</svg>\')',
    "stream": "print(HANDLER)",
    "latex-link": r"""Latex(r'$\href{javascript:fetch("%s")}{x}$' % URL)""",
}

# These act on the page without a fetch.
COMMAND_BUTTON = """HTML('<b data-commandlinker-command="test:press">press</b>')"""
RESTYLE = """HTML('<style>#jp-top-panel, ~ *, x) , body { outline-offset: 7px }' \
'#jp-top-panel { outline-offset: 7px }</style><p>a</p>')"""
OVERLAY = """HTML('<p title=overlay style="position:fixed; inset:0; margin:0; z-index:9999">a</p>')"""
REWRITE = "get_ipython().set_next_input('planted = 1', replace=True)"
