"""What the kernel of a spare does while it waits for a notebook."""

import gc
import importlib
import site
from contextlib import chdir
from importlib.machinery import PathFinder
from typing import Any

from cellwall_guest.kernel import warming
from cellwall_guest.kernel.preload.first_import import first_imports


def prepare(shell: Any, module: str | None) -> bool:
    """Import a module ahead, or else take the page faults of a restored interpreter. False on failure."""
    try:
        if module is None:
            gc.unfreeze()  # So that the collection below visits everything.
            with first_imports.unheeded():
                warming.draw_a_plot()
            shell.display_formatter.format(0)
        else:
            with shell.builtin_trap:  # A package may look for `get_ipython`.
                _import(module)
    except Exception:
        return False
    warming.set_aside_the_loaded()
    return True


def _import(module: str) -> None:
    # Not in the workspace, where Python would remember that it found no files.
    with chdir("/"):
        package, _, part = module.partition(".")
        # An editable install is left alone, since its source may yet change.
        spec = PathFinder.find_spec(package, site.getsitepackages())
        if spec and (not part or PathFinder.find_spec(module, spec.submodule_search_locations)):
            first_imports.preload(module)
    importlib.invalidate_caches()
