"""Turns what a hostile guest says into what a browser may be shown. Pure code, with no I/O.

The supervisor does nothing else while it filters, so `allowance` bounds the work on one message. A widget's
model is recorded as it opens, and every later message is checked against that record. An id is never reused
for another model, even across a restore.

A chart's specification is hostile too. plotly builds markup from text, so the room refuses every attribute
that names a URL. Vega's expressions can reach the window, so it runs in a worker. bokeh's documents hold
JavaScript by design, and cannot be made safe, so they wait for a click.
"""

from cellwall.outputs.filter import OutputFilter
from cellwall.outputs.message import Output

__all__ = ["Output", "OutputFilter"]
