"""Where Cellwall keeps its state."""

import os
from pathlib import Path


def state_folder() -> Path:
    if chosen := os.environ.get("CELLWALL_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("cellwall")
