"""Works out what a profile's sandboxes are booted from, and with which variables."""

import math
import os
from contextlib import suppress

from cellwall.backends.protocol import Backend
from cellwall.limits import Allowance
from cellwall.model import variables
from cellwall.model.in_force import FixedProfile
from cellwall.model.locations import named_bundles
from cellwall.model.settings import Settings
from cellwall.store.images import Image
from cellwall.store.templates import ROOT, ROOTS_DISK, Origin
from cellwall_guest.protocol import outside, paths

_USUAL_PRELOAD = {"numpy": "numpy", "pandas": "pandas", "matplotlib": "matplotlib.pyplot"}
# Read once, when the interpreter starts or a library is imported, so they select a template of their own.
_READ_AT_START = (
    *("PYTHON", "LANG", "LC_", "LD_", "MALLOC_", "OMP_", "OPENBLAS_", "MKL_", "NUMEXPR_", "MPL", "PILLOW_"),
    *("NPY_", "NUMPY_", "PANDAS_", "SCIPY_", "SKLEARN_", "JOBLIB_", "LOKY_"),
)
_BASE_VARIABLES = {
    "HOME": paths.HOME,
    "USER": paths.USER,
    "LOGNAME": paths.USER,
    "SHELL": "/bin/bash",
    # Or Hugging Face's libraries would try the Hub for half a minute before they look in their cache.
    # The guest lifts it while the Hub is open or may be asked for. It knows it from a user's own value by
    # its spelling.
    "HF_HUB_OFFLINE": "ON",
    "PIP_NO_INDEX": "1",
    "PIP_FIND_LINKS": paths.WHEELHOUSE,
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_NO_CACHE_DIR": "1",
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
}


def _host_locale() -> dict[str, str]:
    """The host's choice of language and formats."""
    chosen = {name: value for name, value in os.environ.items() if name == "LANG" or name.startswith("LC_")}
    known = ("ALL", "COLLATE", "CTYPE", "MESSAGES", "MONETARY", "NUMERIC", "TIME")
    chosen = {name: value for name, value in chosen.items() if name == "LANG" or name[3:] in known}
    return {"LANG": "C.UTF-8"} | {name: value for name, value in chosen.items() if value}


def _for_an_image(profile: FixedProfile) -> dict[str, str]:
    """An image's environment is its own, unless the gate's or the host's authorities must be trusted."""
    variables = {"PIP_FIND_LINKS": paths.WHEELHOUSE, "PIP_NO_INDEX": "1"} if profile.wheelhouse else {}
    if profile.secrets or profile.ask or (profile.network and named_bundles()):
        variables |= outside.TRUST
    return variables


def origin_of(settings: Settings, backend: Backend, runtime: str, image: Image) -> Origin:
    profile, machine = settings.profile, backend.machine
    usual = [module for package, module in _USUAL_PRELOAD.items() if package in image.packages]
    early = {name: value for name, value in profile.env.items() if name.startswith(_READ_AT_START)}
    harmless = variables.harmless(is_on_this_processor=profile.backend == "gvisor")
    harmless = {name: profile.env.get(name, value) for name, value in harmless.items()}
    env = _BASE_VARIABLES | _host_locale() | harmless | early
    if image.oci:
        # Nothing is preloaded, since a command may yet replace any package.
        usual, env = [], _for_an_image(profile) | early
        machine = machine | {ROOT: image.oci.digest, ROOTS_DISK: settings.limits.disk}
    cpus = math.ceil(profile.cpus)
    return Origin(
        backend=profile.backend,
        runtime=runtime,
        image=image.digest,
        preload=usual if profile.preload is None else profile.preload,
        env=env,
        # A cluster's node has as many as are reserved, however few this machine has.
        cpus=cpus if profile.backend == "ray" else min(cpus, len(os.sched_getaffinity(0))),
        machine=machine,
    )


def time_zone() -> dict[str, str]:
    """TZ as the host has it now. Without one, the image's copy of /etc/localtime applies."""
    if zone := os.environ.get("TZ"):
        return {"TZ": zone}
    with suppress(OSError):
        if zone := os.readlink("/etc/localtime").partition("zoneinfo/")[2]:
            return {"TZ": zone}
    return {}


def allowance_of(settings: Settings) -> Allowance:
    # A guest process costs the host two tasks, and a guest thread up to one more.
    return Allowance(
        settings.limits.memory, settings.profile.cpus, host_tasks=3 * settings.limits.processes + 256
    )
