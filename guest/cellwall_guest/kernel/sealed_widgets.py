"""Adjusts the two widgets that would not work in the sealed frame as they are, when a cell imports them."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


def _bundle_vega(module: Any) -> None:
    """altair's JupyterChart would load its library from the network."""
    construct = module.JupyterChart.__init__

    @wraps(construct)
    def construct_offline(chart: Any, *args: Any, **options: Any) -> None:
        with suppress(ImportError):  # Its frame then says what is missing.
            module.JupyterChart.enable_offline()
        construct(chart, *args, **options)

    module.JupyterChart.__init__ = construct_offline


def _keep_figure_current(module: Any) -> None:
    """plotly's FigureWidget sends each change once, and counts on a front end that has run from the start."""
    get_state = module.BaseFigureWidget.get_state

    def get_current_state(figure: Any, key: object = None, **options: Any) -> Any:
        state = get_state(figure, key, **options)
        if "_model_name" in state and "_data" in vars(figure):
            for name, value in (
                ("_widget_data", figure._data),
                ("_widget_layout", figure._layout_obj._props),
            ):
                state[name] = figure.trait_metadata(name, "to_json")(deepcopy(value), figure)
        return state

    if hasattr(module.BaseFigureWidget, "_widget_data"):
        module.BaseFigureWidget.get_state = get_current_state


_ADJUSTMENTS: dict[str, Callable[[Any], None]] = {
    "altair.jupyter.jupyter_chart": _bundle_vega,
    "plotly.basewidget": _keep_figure_current,
}


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _ADJUSTMENTS or not (spec := PathFinder.find_spec(name, path)) or not spec.loader:
            return None
        execute = spec.loader.exec_module

        def execute_and_adjust(module: ModuleType) -> None:
            execute(module)
            _ADJUSTMENTS[name](module)

        spec.loader.exec_module = execute_and_adjust  # type: ignore[method-assign]
        return spec


def install() -> None:
    for name in _ADJUSTMENTS.keys() & sys.modules.keys():
        _ADJUSTMENTS[name](sys.modules[name])
    sys.meta_path.insert(0, _Finder)
