"""Takes the scripts that draw charts out of an environment that is being sealed."""

import gzip
import subprocess
from contextlib import suppress

from cellwall.sealing.environment import Environment
from cellwall.store.chart_libraries import library_path
from cellwall.store.disk import partial_folder
from cellwall.store.home import Home

_SOURCES = {
    "plotly": "__import__('plotly.offline').offline.get_plotlyjs()",
    "vega": "__import__('vl_convert').javascript_bundle()",
}
_PATIENCE = 120


def keep_chart_libraries(home: Home, environment: Environment) -> None:
    """One that cannot be had stops no kernel. Its charts then say what is missing."""
    for name, source in () if environment.is_brought else _SOURCES.items():
        if (path := library_path(home, name, environment.packages)) is None or path.exists():
            continue
        command = [environment.executable, "-E", "-c", f"open(1, 'wb').write({source}.encode())"]
        with suppress(subprocess.SubprocessError), partial_folder(home) as partial:
            done = subprocess.run(command, cwd="/", capture_output=True, timeout=_PATIENCE, check=True)
            (partial / name).write_bytes(gzip.compress(done.stdout, compresslevel=6, mtime=0))
            (partial / name).rename(path)
