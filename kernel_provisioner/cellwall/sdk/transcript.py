"""What ran through one handle, and the notebook that shows it."""

import os
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cellwall.sdk.execution import ExecutionError, Output, Result, StreamOutput

# An agent may run cells for hours, and most never ask for a notebook.
_MAX_KEPT = 32 << 20
_DROPPED = StreamOutput("stderr", "[Cellwall kept only the outputs of later cells.]\n")
_METADATA = {
    "kernelspec": {"name": "sandboxed-python", "display_name": "Sandboxed Python", "language": "python"},
    "language_info": {"name": "python"},
}


@dataclass(frozen=True)
class Step:
    code: str
    outputs: tuple[Output, ...] = ()
    count: int | None = None


def _weight(output: Output) -> int:
    match output:
        case StreamOutput():
            return len(output.text) + 100
        case Result():
            return sum(len(str(each)) for each in output.data.values()) + 100
    return len(output.traceback) + len(output.value)


class Transcript:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._kept: deque[tuple[int, int]] = deque()  # The place and weight of each step with outputs.
        self._weight = 0

    def extend(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.add(step)

    def add(self, step: Step) -> None:
        self.steps.append(step)
        if weight := sum(map(_weight, step.outputs)):
            self._kept.append((len(self.steps) - 1, weight))
            self._weight += weight
        while self._weight > _MAX_KEPT and len(self._kept) > 1:
            place, weight = self._kept.popleft()
            self._weight -= weight
            self.steps[place] = replace(self.steps[place], outputs=(_DROPPED,))

    def write(self, path: Path) -> None:
        cells = [
            {"cell_type": "code", "id": f"cell-{number}", "metadata": {}, "source": step.code}
            | cell_results(step.outputs, step.count)
            for number, step in enumerate(self.steps, 1)
        ]
        write_notebook({"nbformat": 4, "nbformat_minor": 5, "metadata": _METADATA, "cells": cells}, path)


def cell_results(outputs: Iterable[Output], count: int | None) -> dict[str, Any]:
    """The fields of a notebook's code cell that running it fills in."""
    return {"execution_count": count, "outputs": [_saved_form(each, count) for each in outputs]}


def _saved_form(output: Output, count: int | None) -> dict[str, Any]:
    match output:
        case StreamOutput():
            return {"output_type": "stream", "name": output.name, "text": output.text}
        case ExecutionError():
            fields = {"ename": output.name, "evalue": output.value, "traceback": output.traceback.split("\n")}
            return {"output_type": "error", **fields}
    bundle = {"data": output.data, "metadata": output.metadata}
    if output.is_main_result:
        return {"output_type": "execute_result", "execution_count": count, **bundle}
    return {"output_type": "display_data", **bundle}


def write_notebook(notebook: Mapping[str, Any], path: Path) -> None:
    """Replaces the file in one step. The notebook is not signed, so Jupyter opens it as untrusted."""
    import nbformat

    text = nbformat.v4.writes(nbformat.from_dict(notebook)) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        # Output can hold half a surrogate pair, which UTF-8 cannot.
        draft.write_bytes(text.encode(errors="replace"))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
