"""Makes plotly, altair and bokeh emit self-contained pages, which work offline in the sealed frame.

Left alone they rely on a JupyterLab extension or a CDN, and the host's filter allows neither. This
is a convenience and no part of the boundary. Each library's script comes from its installed
package, and a library is touched only after the user's code has imported it.
"""

import base64
import gzip
import json
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from cellwall_guest.protocol.sealed import install_advice

Bundle = dict[str, Any]
Display = tuple[Bundle, Bundle]

HTML = "text/html"
PLOTLY = "application/vnd.plotly.v1+json"
BOKEH_LOAD = "application/vnd.bokehjs_load.v0+json"

MARGIN = 16
NEEDS_VL_CONVERT = "Cellwall: altair charts need the vl-convert-python package, which holds their script."

# Every chart carries its library, so the library is compressed.
_PAGE = """<div id="chart"></div><script>
const library = Uint8Array.from(atob("{library}"), character => character.charCodeAt(0));
new Response(new Blob([library]).stream().pipeThrough(new DecompressionStream("gzip"))).text()
  .then(source => {{ (0, eval)(source); const data = {data}; return {draw}; }})
  .catch(error => {{ document.getElementById("chart").textContent = error; }});
</script>"""


def install(shell: InteractiveShell) -> None:
    formatter: Any = shell.display_formatter
    publisher: Any = shell.display_pub
    format_object: Callable[..., Display] = formatter.format
    publish: Callable[..., None] = publisher.publish

    def format_offline(value: object, *args: Any, **kwargs: Any) -> Display:
        data, metadata = format_object(value, *args, **kwargs)
        altair = sys.modules.get("altair")
        if altair and isinstance(value, altair.TopLevelMixin) and _needs_vega(data):
            return _altair(value, data)
        return _plotly(data) if PLOTLY in data else (data, metadata)

    def publish_offline(data: Bundle, metadata: Bundle | None = None, *args: Any, **kwargs: Any) -> None:
        if isinstance(data, dict):
            if PLOTLY in data:
                data, metadata = _plotly(data)
            elif "bokeh" in sys.modules and _is_bokeh_loader(data):
                _take_over_bokeh(publish)
                return
        publish(data, metadata, *args, **kwargs)

    formatter.format = format_offline
    publisher.publish = publish_offline


@lru_cache(maxsize=8)
def _compressed(library: str) -> str:
    return base64.b64encode(gzip.compress(library.encode(), compresslevel=5, mtime=0)).decode()


def _display(library: str, data: str, draw: str, height: float, others: Bundle) -> Display:
    """`draw` is a JavaScript expression that finds the JSON text `data`, parsed, under that name."""
    page = _PAGE.format(library=_compressed(library), data=data.replace("<", "\\u003c"), draw=draw)
    return {**others, HTML: page}, {HTML: {"height": int(height) + MARGIN}}


def _plotly(bundle: Bundle) -> Display:
    if "plotly" not in sys.modules:
        return bundle, {}
    figure = bundle[PLOTLY]
    figure = {**figure, "config": {"responsive": True, "displaylogo": False, **figure.get("config", {})}}
    others = {"text/plain": "<plotly figure>", **bundle}
    del others[PLOTLY]
    return _display(
        _plotly_script(),
        import_module("plotly.io.json").to_json_plotly(figure),
        "Plotly.newPlot('chart', data)",
        figure.get("layout", {}).get("height") or 450,
        others,
    )


@cache
def _plotly_script() -> str:
    return str(import_module("plotly.offline").get_plotlyjs())


def _needs_vega(bundle: Bundle) -> bool:
    return HTML in bundle or any(mime.startswith("application/vnd.vega") for mime in bundle)


def _altair(chart: Any, bundle: Bundle) -> Display:
    others = {"text/plain": bundle.get("text/plain", "<altair chart>")}
    try:
        converter = import_module("vl_convert")
    except ImportError:
        return {"text/plain": f"{NEEDS_VL_CONVERT} {install_advice('vl-convert-python')}."}, {}
    altair = sys.modules["altair"]
    version = ".".join(altair.SCHEMA_VERSION.split(".")[:2])
    spec = json.dumps(chart.to_dict(context={"pre_transform": False}))
    # Only a drawing tells how tall a chart with facets or categories is. It also serves as a still.
    try:
        still = converter.vegalite_to_png(spec, vl_version=version, allowed_base_urls=[])
    except ValueError:
        height = 400
    else:
        height = int.from_bytes(still[20:24])
        others["image/png"] = base64.b64encode(still).decode()
    # The actions menu opens windows and downloads files, which the frame forbids.
    draw = "vegaEmbed('#chart', data, {actions: false})"
    return _display(_vega_script(version), spec, draw, height, others)


@cache
def _vega_script(version: str) -> str:
    return str(import_module("vl_convert").javascript_bundle(vl_version=version))


def _is_bokeh_loader(bundle: Bundle) -> bool:
    """Whether this is the banner or the script that `output_notebook` publishes."""
    return BOKEH_LOAD in bundle or "Loading BokehJS ..." in str(bundle.get(HTML, ""))


def _take_over_bokeh(publish: Callable[..., None]) -> None:
    notebook = import_module("bokeh.io.notebook")

    def show(layout: Any, *_: object) -> None:
        inline = import_module("bokeh.resources").INLINE
        scripts = import_module("bokeh.embed.bundle").bundle_for_objs_and_resources([layout], inline).js_raw
        item = json.dumps(import_module("bokeh.embed").json_item(layout))
        draw = "Bokeh.embed.embed_item(data, 'chart')"
        publish(
            *_display(";\n".join(scripts), item, draw, _bokeh_height(layout), {"text/plain": repr(layout)})
        )

    notebook.install_notebook_hook("jupyter", notebook.load_notebook, show, notebook.show_app, overwrite=True)


def _bokeh_height(layout: Any) -> float:
    models = import_module("bokeh.models")
    if isinstance(height := getattr(layout, "height", None), int):
        return height
    if isinstance(layout, models.Column):
        return sum(map(_bokeh_height, layout.children))
    if isinstance(layout, models.Row):
        return max(map(_bokeh_height, layout.children), default=0)
    if isinstance(layout, models.Tabs):
        return 40 + max((_bokeh_height(tab.child) for tab in layout.tabs), default=0)
    if isinstance(layout, (models.GridPlot, models.GridBox)):
        rows: dict[int, float] = {}
        for child, row, *_ in layout.children:
            rows[row] = max(rows.get(row, 0), _bokeh_height(child))
        return 40 + sum(rows.values())
    return 60  # a slider, a button or a line of text
