"""Runs benchmarks in a state folder of their own, and prints Markdown tables.

Usage: python benchmarks/run.py [--chart FILE] [--runsc PATH] [group ...]
"""

import argparse
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cellwall.backends.gvisor.runtime import current_runtime
from cellwall.store.home import Home
from driver import HEADER

GROUPS = (
    *("speed", "everyday", "cells", "scale", "checkpoints", "steps", "undo", "rewinds"),
    *("files", "changes", "projects", "outside", "agents", "sealing", "environments", "microvm", "cluster"),
    *("images", "team"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="group", help=f"of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--chart", type=Path, help="draw the speed group into this image")
    parser.add_argument("--runsc", type=Path, help="measure this runsc, not the one that is set up")
    options = parser.parse_args()
    groups = options.groups or GROUPS
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()!r}")
    runsc = options.runsc.resolve() if options.runsc else current_runtime(Home.current()).path
    with tempfile.TemporaryDirectory(prefix="cellwall-benchmark-", dir=Home.current().path.parent) as name:
        os.environ["CELLWALL_HOME"] = f"{name}/home"
        for variable in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR"):
            os.environ[variable] = f"{name}/{variable.lower()}"
        os.environ["PATH"] = os.pathsep.join(
            [str(runsc.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
        )
        subprocess.run(["cellwall", "setup", "--runsc", "path"], check=True, stdout=subprocess.DEVNULL)
        for group in groups:
            (scratch := Path(name, group)).mkdir()
            print(f"\n## {group}\n\n{HEADER}", flush=True)
            rows = []
            for row in importlib.import_module(group).rows(scratch):
                print(row, flush=True)
                rows.append(row)
            if group == "speed" and options.chart:
                importlib.import_module("chart").draw(rows, options.chart)
            shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
