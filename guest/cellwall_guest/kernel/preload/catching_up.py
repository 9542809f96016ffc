"""Has a preloaded package take up settings that it would have read as it was imported."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

# For each kind of library, the variables that set its threads. The first that is set counts.
_THREAD_COUNTS = {
    "openblas": ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS"),
    "mkl": ("MKL_NUM_THREADS", "OMP_NUM_THREADS"),
    "blis": ("BLIS_NUM_THREADS", "OMP_NUM_THREADS"),
    "openmp": ("OMP_NUM_THREADS",),
}
_COUNTS = {name for names in _THREAD_COUNTS.values() for name in names}


def catch_up(name: str, module: Any, changed: set[str]) -> set[str]:
    """`changed` has the names of variables and files. Gives those that have now had their effect."""
    if name == "matplotlib":
        return _matplotlib(module, changed)
    return _threads() if changed & _COUNTS and find_spec("threadpoolctl") else set()


def _matplotlib(matplotlib: Any, changed: set[str]) -> set[str]:
    settings = {}
    if os.path.dirname(path := matplotlib.matplotlib_fname()) != matplotlib.get_data_path():
        settings = dict(dict.items(matplotlib.rc_params_from_file(path, use_default_template=False)))
    if backend := os.environ.get("MPLBACKEND"):
        settings.pop("backend", None)
        if "MPLBACKEND" in changed:
            settings["backend"] = backend
    matplotlib.rcParams.update(settings)
    matplotlib.rcParamsOrig.update(settings)
    done = {"matplotlibrc", "MATPLOTLIBRC", *(["MPLBACKEND"] if backend else [])}
    # Libraries point this at an empty folder, only to give matplotlib a place for its cache.
    folder = os.environ.get("MPLCONFIGDIR", "")
    if not any(os.path.exists(os.path.join(folder, each)) for each in ("matplotlibrc", "stylelib")):
        done.add("MPLCONFIGDIR")
    return done


def _threads() -> set[str]:
    for library in import_module("threadpoolctl").ThreadpoolController().lib_controllers:
        values = (os.environ.get(name, "") for name in _THREAD_COUNTS.get(library.internal_api, ()))
        if count := next((int(each) for each in values if each.isdecimal() and int(each)), None):
            # As when it reads the variable itself, OpenBLAS takes no more than there are CPUs.
            most = len(os.sched_getaffinity(0)) if library.internal_api == "openblas" else count
            library.set_num_threads(min(count, most))
    return _COUNTS
