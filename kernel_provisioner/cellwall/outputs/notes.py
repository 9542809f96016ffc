"""The one-line notes that stand in for what was withheld."""

import re
from html import escape

REMOTE = "content from a URL or file was not loaded. Only files near the notebook are, up to 16 MiB."
LONE_STYLE = "a style applies only inside its own output. For a widget, set its style and layout."
SCRIPT_BLOCKED = "script was not run, because this kernel has scripts=block."
SCRIPT_REMOVED = "script was removed, because it would run in Jupyter's page."
SCRIPT_FRAMED = "this script runs in a sealed frame, where it cannot reach Jupyter's page."
LINK = "a link was disabled, because it could run script or download a file."
MEDIA = "media was withheld, because it is not embedded data in a known format."
TOO_COMPLEX = "this output was withheld, because it is too large or too deeply nested to check."
NEXT_INPUT = "a cell may not edit the notebook. It offered this text:"
DIAGRAM = "this Mermaid diagram was withheld. Only plain ones are drawn: no HTML, link, picture or settings."
TOO_MANY_COMMS = "a widget or comm was withheld, because too many were opened. Restart the kernel."
WIDGET_LINK = "a jslink was withheld, because it could copy unchecked text into the page. Use link()."

_INSTEAD = {
    "^(anywidget|jupyter-matplotlib)$": "It works with Cellwall's Lab extension, unless scripts=block.",
    "plotly": "Use plotly 6 or later, whose FigureWidget works.",
    "bqplot|bokeh|vega": "Use plotly's FigureWidget or altair's JupyterChart.",
    "grid|sheet|table": "Use itables.widget.ITable.",
    "leaflet|kepler|deck": "Use px.choropleth with your own geojson, or GeoDataFrame.plot.",
    "three|volume|k3d": "Use plotly's 3D charts.",
    "canvas": "Use %matplotlib widget, or an anywidget.",
}
_STYLE = "font:12px/1.6 var(--jp-ui-font-family,sans-serif);color:var(--jp-ui-font-color2,#666)"


def _name(guest_text: str) -> str:
    return re.sub(r"[^A-Za-z0-9@/.+_-]", "?", guest_text[:60])


def unknown_type(mime: str) -> str:
    return f"{_name(mime)} output was withheld, because it is not a known passive type."


def no_library(kind: str) -> str:
    package = {"vega": "vl-convert-python"}.get(kind, kind)
    return f"this chart needs {package} in the kernel's environment on the host. Install it, and restart."


def foreign_widget(module: str) -> str:
    known = (instead for names, instead in _INSTEAD.items() if re.search(names, module))
    instead = next(known, "Use ipywidgets' own, or a widget that is built on anywidget.")
    return (
        f"a widget from {_name(module)} was withheld, because its code would run in Jupyter's page. {instead}"
    )


def comm_target(target: str) -> str:
    return f"a comm to {_name(target)} was withheld, because that target acts in Jupyter's page."


def as_plain(note: str) -> str:
    return f"Cellwall: {note}"


def as_html(note: str) -> str:
    return f'<div class="cellwall-note" style="{_STYLE}">{escape(as_plain(note), quote=False)}</div>'
