"""Runs a notebook's cells in a new kernel each time, as papermill does."""

import re
from dataclasses import dataclass

from support.kernels import Result

# Its value is the same only in the very run that made it.
NONCE = "__import__('os').urandom(8).hex()"


def shown_by(result):
    """What the cell's own code showed."""
    values = [each["data"]["text/plain"] for each in result.of("execute_result")]
    return result.stdout, values, result.content.get("ename")


@dataclass
class Run:
    results: list[Result]

    reused = property(lambda self: [each.own["reused"] for each in self.results])
    shown = property(lambda self: [shown_by(each) for each in self.results])
    value = property(lambda self: self.results[-1].value)

    @property
    def count(self):
        """Of the cells that were reused, which must be the first ones."""
        assert self.reused == sorted(self.reused, reverse=True)
        return sum(self.reused)

    @property
    def reason(self):
        """The first cell that ran gives it, and no other."""
        found = [re.findall(r"Not reused, .*?: (.*)\.", each.shown) for each in self.results]
        assert [place for place, each in enumerate(found) if each] == [self.count], found
        return found[self.count][0]


def run_cells(kernel, cells):
    results = []
    for cell in cells:
        results.append(kernel.run(cell))
        if results[-1].status != "ok":
            break
    return Run(results)


class Runs:
    def __init__(self, kernels):
        self.kernels = kernels

    def start(self, **options):
        return self.kernels.start(**{"reuse": True} | options)

    def __call__(self, *cells, **options):
        kernel = self.start(**options)
        try:
            return run_cells(kernel, cells)
        finally:
            kernel.shut_down()
