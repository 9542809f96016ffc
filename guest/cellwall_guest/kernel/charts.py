"""Makes plotly, altair, bokeh and itables emit what works offline in the sealed frame.

Left alone they rely on a JupyterLab extension or a CDN. This is a convenience and no part of the boundary.
The host draws plotly's and altair's charts from their data, if their library is in the sealed image. All
else becomes a page that carries its script. A library is touched only after the user's code has imported it.
"""

import base64
import gzip
import json
import re
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from importlib import import_module, resources
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from cellwall_guest.kernel.documents import offer_documents
from cellwall_guest.kernel.embedding import with_files
from cellwall_guest.protocol import paths
from cellwall_guest.protocol.sealed import install_advice

Bundle = dict[str, Any]
Display = tuple[Bundle, Bundle]

HTML = "text/html"
PLOTLY = "application/vnd.plotly.v1+json"
VEGA_LITE = "application/vnd.vegalite.v6+json"
BOKEH_LOAD = "application/vnd.bokehjs_load.v0+json"

MARGIN = 16
NEEDS_VL_CONVERT = "Cellwall: altair charts need the vl-convert-python package, which holds their script."

# Every chart carries its library, so the library is compressed.
_PAGE = """{markup}<script>
const library = Uint8Array.from(atob("{library}"), character => character.charCodeAt(0));
new Response(new Blob([library]).stream().pipeThrough(new DecompressionStream("gzip"))).text()
  .then(source => {{ (0, eval)(source); const data = {data}; return {draw}; }})
  .catch(error => {{ document.body.append(error); }});
</script>"""

# Only the default look follows a dark theme. One that was chosen stays.
_BOKEH = """Bokeh.embed.embed_item(data, 'chart').then(() => {
  const dark = {'#ffffff': '#252a33', '#444444': '#e0e0e0', '#e5e5e5': '#444b57', black: '#999'};
  const frames = /^(Figure|Plot|Title|Grid|Legend|ColorBar|\\w*Axis)$/;
  const models = [...Bokeh.documents[0].all_models].filter(each => frames.test(each.type));
  const fills = models.flatMap(each =>
    ['border', 'background'].map(part => each.properties[`${part}_fill_color`]));
  if (fills.some(each => each?.dirty)) return;
  const usual = models.flatMap(model => Object.values(model.properties)
    .filter(each => /_color$/.test(each.attr) && !each.dirty && dark[each.get_value()])
    .map(each => [model, each.attr, each.get_value()]));
  const wear = () => usual.forEach(([model, name, colour]) =>
    model[name] = document.documentElement.dataset.theme === 'dark' ? dark[colour] : colour);
  new MutationObserver(wear).observe(document.documentElement, {attributeFilter: ['data-theme']});
  wear();
})"""

_ITABLES_LOADER = re.compile(r"\A\s*<script[^>]*>\s*(?:.*\bset_or_remove_dark_class\b|function injectCSS)")
_ITABLES_TABLE = re.compile(
    r'(?P<markup>.*?)(?:<link [^>]*dt_for_itables[^>]*>\s*)?<script type="module">'
    r'.*?querySelectorAll\((?P<table>"[^"]*")\).*?let dt_args = (?P<options>.*);\s*new ITable',
    re.DOTALL,
)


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
        return _offline(*with_files(offer_documents(data), metadata, shell.starting_dir))

    def publish_offline(data: Bundle, metadata: Bundle | None = None, *args: Any, **kwargs: Any) -> None:
        if isinstance(data, dict):
            if "bokeh" in sys.modules and _is_bokeh_loader(data):
                _take_over_bokeh(publish)
                return
            if _ITABLES_LOADER.search(_itables_html(data)[:1000]):
                return
            data, metadata = _offline(*with_files(offer_documents(data), metadata or {}, shell.starting_dir))
        publish(data, metadata, *args, **kwargs)

    formatter.format = format_offline
    publisher.publish = publish_offline


@lru_cache(maxsize=8)
def _compressed(library: str) -> str:
    return base64.b64encode(gzip.compress(library.encode(), compresslevel=5, mtime=0)).decode()


def _page(library: str, data: str, draw: str, height: float, markup: str = '<div id="chart"></div>') -> str:
    """`draw` is a JavaScript expression that finds the JSON text `data`, parsed, under that name."""
    markup = (
        f"<!-- height:{int(height)}px -->{markup}"  # For a page that cannot hear the frame's own measure.
    )
    return _PAGE.format(
        markup=markup, library=_compressed(library), data=data.replace("<", "\\u003c"), draw=draw
    )


def _host_has(module: str) -> bool:
    """What was installed since sealing is the guest's own, so the host will not draw with it."""
    return not str(import_module(module).__file__).startswith((paths.PACKAGES, paths.WORKSPACE, paths.HOME))


def _offline(bundle: Bundle, metadata: Bundle) -> Display:
    if PLOTLY in bundle and "plotly" in sys.modules:
        return _plotly(bundle), metadata
    if "new ITable(" in (markup := _itables_html(bundle)) and (table := _ITABLES_TABLE.match(markup)):
        return {**bundle, HTML: _itables(**table.groupdict())}, metadata
    return bundle, metadata


def _plotly(bundle: Bundle) -> Bundle:
    others = {"text/plain": "<plotly figure>", **bundle}
    if _host_has("plotly"):
        return {mime: each for mime, each in others.items() if mime != HTML}
    figure = others.pop(PLOTLY)
    figure = {**figure, "config": {"responsive": True, "displaylogo": False, **figure.get("config", {})}}
    height = figure.get("layout", {}).get("height") or 450
    data = import_module("plotly.io.json").to_json_plotly(figure)
    return {**others, HTML: _page(_plotly_script(), data, "Plotly.newPlot('chart', data)", height)}


def _itables_html(bundle: Bundle) -> str:
    return markup if "itables" in sys.modules and isinstance(markup := bundle.get(HTML), str) else ""


def _itables(markup: str, table: str, options: str) -> str:
    folder = resources.files("itables") / "html"
    library = {part: (folder / f"dt_bundle.{part}").read_text() for part in ("js", "css")}
    draw = f"""(document.head.appendChild(document.createElement("style")).textContent = bundle.css,
      import(URL.createObjectURL(new Blob([bundle.js], {{type: "text/javascript"}}))).then(module => {{
        module.set_or_remove_dark_class(); new module.ITable(document.querySelector({table}), data); }}))"""
    return _page(f"var bundle = {json.dumps(library)}", options, draw, 500, markup)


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
    if _host_has("vl_convert"):
        return {**others, VEGA_LITE: json.loads(spec)}, {HTML: {"height": height + MARGIN}}
    # The actions menu opens windows and downloads files, which the frame forbids.
    draw = "vegaEmbed('#chart', data, {actions: false})"
    markup = '<div id="chart" style="width:100%"></div>'
    return {**others, HTML: _page(_vega_script(version), spec, draw, height, markup)}, {}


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
        page = _page(";\n".join(scripts), item, _BOKEH, _bokeh_height(layout))
        publish({"text/plain": repr(layout), HTML: page}, {})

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
