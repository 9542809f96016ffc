"""Which of Jupyter's variables a sandbox gets unasked, which it may ask for, and which only as a secret."""

import os
import re

from cellwall.model.credentials import is_credential_variable
from cellwall.model.destinations import canonical

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,199}")
_HARMLESS = re.compile(
    r"""
      DO_NOT_TRACK | \w+_(DO_NOT_TRACK|(DISABLE|NO)_(TELEMETRY|ANALYTICS)|(ANALYTICS|USAGE_STATS)_ENABLED)
    | \w+_(NUM|MAX|MAXIMUM)_THREADS | LOKY_MAX_CPU_COUNT | TOKENIZERS_PARALLELISM | PYTHONHASHSEED
    | NO_COLOR | TQDM_DISABLE | TF_CPP_MIN_LOG_LEVEL | NO_ALBUMENTATIONS_UPDATE
    """,
    re.VERBOSE,
)
_SWITCH = re.compile(r"\d{1,10}|true|false|yes|no|on|off|random", re.IGNORECASE)
# They choose a numerical library's routines, and so the last digits of its results.
_NUMERICAL = re.compile(r"(OPENBLAS|MKL|OMP|KMP|NUMEXPR|NPY|ATEN_CPU)_\w+")
# They switch how a library behaves, as PANDAS_COPY_ON_WRITE and JAX_ENABLE_X64 do.
_OF_A_LIBRARY = re.compile(r"(PANDAS|NUMPY|SCIPY|SKLEARN|JOBLIB|NUMBA|POLARS|JAX|(PY)?TORCH|TF(?!_VAR_))_\w+")
_WORDS = re.compile(r"[\w ,=-]{1,60}", re.ASCII)
# They steer Jupyter or Cellwall, or hold their keys.
_OWN = re.compile(r"CELLWALL_.*|JUPYTER.*(TOKEN|SECRET|KEY).*|JPY_(API_TOKEN|PARENT_PID)")


def harmless(*, is_on_this_processor: bool) -> dict[str, str]:
    """Switches and counts, whose values are too plain to hold anything else."""

    def passes(name: str, value: str) -> bool:
        if _HARMLESS.fullmatch(name) and _SWITCH.fullmatch(value):
            return True
        is_numerical = is_on_this_processor and _NUMERICAL.fullmatch(name) and _WORDS.fullmatch(value)
        is_switch = _OF_A_LIBRARY.fullmatch(name) and _SWITCH.fullmatch(value)
        return bool(is_numerical or is_switch) and not is_credential_variable(name, value)

    return {name: value for name, value in os.environ.items() if passes(name, value)}


def split(subject: str) -> tuple[str, str]:
    """The name, and for a secret its host."""
    name, _, host = subject.partition("@")
    return name, host


def spelled(typed: str) -> str:
    """Raises ValueError."""
    name, host = split(typed.strip().removeprefix("$"))
    if not _NAME.fullmatch(name):
        raise ValueError("give its name alone, or for a secret NAME@HOST. The value is Jupyter's")
    return f"{name}@{canonical(host)}" if "@" in typed else name


def needs_host(subject: str) -> bool:
    name, host = split(subject)
    return not host and is_credential_variable(name, os.environ.get(name, ""))


def why_never_given(subject: str) -> str | None:
    name = split(subject)[0]
    return "it is Cellwall's or Jupyter's own" if _OWN.fullmatch(name) or not _NAME.fullmatch(name) else None
