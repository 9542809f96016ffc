"""Reads `c.SandboxProvisioner` from Jupyter's config files, for a client that does not load them itself."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from jupyter_core.paths import jupyter_config_path
from traitlets.config import Config
from traitlets.config.loader import JSONFileConfigLoader, PyFileConfigLoader

from cellwall.model.errors import ErrorCode, SandboxError

SECTION = "SandboxProvisioner"
# A later one wins, as in JupyterLab.
_APPLICATIONS = ("jupyter", "jupyter_notebook", "jupyter_lab", "jupyter_server")
_LOADERS = {"py": PyFileConfigLoader, "json": JSONFileConfigLoader}


def configured_profile() -> dict[str, Any]:
    """The working folder is never searched: it is the notebook's, and a file there would run on the host."""
    config = Config()
    for application in _APPLICATIONS:
        for folder in reversed(jupyter_config_path()):
            for suffix in _LOADERS:
                if (path := Path(folder, f"{application}_config.{suffix}")).is_file():
                    config.merge(_load(path))
    return dict(config.get(SECTION, {}))


def _load(path: Path) -> Config:
    try:
        # A server's config is a program, which may make certificates or need the server's packages.
        text = path.read_bytes()
        if SECTION.encode() not in text and b"load_subconfig" not in text:
            return Config()
        with redirect_stdout(sys.stderr):
            config: Config = _LOADERS[path.suffix[1:]](path.name, str(path.parent)).load_config()
    except Exception as error:
        # Going on without it could lift a limit in silence.
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{path} cannot be read: {error!r}.") from None
    return config
