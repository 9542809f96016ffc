"""Has an export show sealed outputs where there is no Jupyter server to help them."""

import base64
import re
from typing import Any

from nbconvert.preprocessors import Preprocessor

from cellwall.outputs import frame, notes
from cellwall.outputs.allowance import Allowance, TooComplex
from cellwall.outputs.bundle import HTML, PLAIN
from cellwall.store.chart_libraries import nearest_library
from cellwall.store.home import Home

_PICTURE = re.compile(r'</iframe><img [^>]*?src="data:(image/png);base64,([^"]*)"')
_BOX = re.compile(r'\A<article style="contain:paint;overflow:auto">(.*)</article>', re.S)
_LEFT_OUT = "this interactive output is left out of an export that is sanitised."


class Portable(Preprocessor):
    """Each chart gets its library. In an export that may hold no script, it becomes its picture."""

    def preprocess_cell(self, cell: Any, resources: Any, index: int) -> tuple[Any, Any]:
        exporter: Any = self.parent
        runs_script = not getattr(exporter, "sanitize_html", False)
        if exporter.output_mimetype != "text/html":  # The saved HTML has its picture, for any other format.
            return cell, resources
        for data in (each["data"] for each in cell.get("outputs", ()) if HTML in each.get("data", ())):
            _supply(data) if runs_script else _make_still(data)
        return cell, resources


def _order(markup: str) -> dict[str, Any]:
    try:
        return frame.order_in(markup, Allowance("block"))
    except TooComplex:
        return {}


def _supply(data: dict[str, Any]) -> None:
    if path := nearest_library(Home.current(), str(_order(data[HTML]).get("library"))):
        data[HTML] = frame.with_library(data[HTML], base64.b64encode(path.read_bytes()).decode())


def _make_still(data: dict[str, Any]) -> None:
    """nbconvert's sanitiser shows a tag that it does not know as text."""
    if not frame.is_frame(data[HTML]):
        data[HTML] = _BOX.sub(r"<div>\1</div>", data[HTML])
        return
    if picture := _PICTURE.search(data[HTML]):
        data[picture[1]] = picture[2]
    del data[HTML]
    if "image/png" not in data:
        data[PLAIN] = notes.as_plain(_LEFT_OUT)
