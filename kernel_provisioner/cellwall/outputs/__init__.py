"""Turns what a hostile guest says into what a browser may be shown. Pure code, with no I/O."""

from cellwall.outputs.filter import OutputFilter
from cellwall.outputs.message import Output

__all__ = ["Output", "OutputFilter"]
