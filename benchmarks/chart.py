"""Draws rows that have a baseline and a target, as bars."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from driver import Row

_MET, _MISSED = "#2a7f62", "#c8553d"


def draw(rows: Sequence[Row], path: Path) -> None:
    shown = [(row, row.target) for row in reversed(rows) if row.baseline and row.target]
    figure = Figure(figsize=(8, 0.32 * len(shown) + 1.2), layout="constrained")
    axes = figure.subplots()
    for place, (row, target) in enumerate(shown):
        is_met = row.figure <= target
        axes.barh(place, row.figure, height=0.65, color=_MET if is_met else _MISSED)
        label = f"{row.figure:.2f}" + ("" if is_met else ", missed")
        axes.annotate(
            label, (max(row.figure, target), place), (6, 0), textcoords="offset points", va="center"
        )
    axes.scatter([target for _, target in shown], range(len(shown)), 200, "black", "|", label="target")
    axes.axvline(1, color="grey", linestyle=":", label="stock ipykernel", zorder=0)
    axes.set_yticks(range(len(shown)), [row.name for row, _ in shown])
    axes.set_xlabel("Cellwall as a ratio to the stock kernel; less is better")
    axes.margins(x=0.22, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None} if path.suffix == ".png" else None)
