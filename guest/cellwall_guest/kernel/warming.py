"""Does once, in the template, what every kernel would otherwise do the first time that it is needed."""

import ctypes
import gc
import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from cellwall_guest import linux


def format_a_traceback(shell: Any) -> None:
    """The first one loads a parser and a highlighter, and compiles their patterns."""
    try:
        json.loads("")
    except ValueError:
        shell.InteractiveTB.structured_traceback(*sys.exc_info())


class _Font(io.BytesIO):
    name: str


@contextmanager
def _fonts_in_memory() -> Iterator[None]:
    """matplotlib keeps the fonts that it has opened, and a plot makes 6,000 system calls on their files."""
    stock = io.open

    def open_font(path: Any, *arguments: Any, **options: Any) -> Any:
        if not str(path).endswith(".ttf") or arguments != ("rb",):
            return stock(path, *arguments, **options)
        with stock(path, "rb") as file:
            font = _Font(file.read())
        font.name = path
        return font

    io.open = open_font  # type: ignore[assignment]
    try:
        yield
    finally:
        io.open = stock


def draw_a_plot() -> None:
    """Loads the renderer and the font. pyplot would also choose a backend and count a figure."""
    if "matplotlib.pyplot" not in sys.modules:
        return
    # Another release may lack any of these, and the notebook then pays for its first plot as usual.
    with suppress(Exception):
        figure = import_module("matplotlib.figure").Figure()
        canvas = import_module("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
        with _fonts_in_memory():
            figure.subplots().plot([1, 3, 2])
            canvas.print_figure(io.BytesIO(), format="png", bbox_inches="tight")
        if "pandas" in sys.modules:
            import_module("pandas.plotting._matplotlib")


def set_aside_the_loaded() -> None:
    """Later collections pass over all that exists now. Each would otherwise fault in the whole template."""
    gc.collect()
    linux.return_free_memory()
    gc.freeze()
    # The notebook's variables are taken back, so that `gc.get_referrers` finds them.
    variables = ctypes.py_object(vars(sys.modules["__main__"]))
    ctypes.pythonapi.PyObject_GC_UnTrack(variables)
    ctypes.pythonapi.PyObject_GC_Track(variables)
