import os
import subprocess
from pathlib import Path

import pytest

from support.environments import CHECKOUT


@pytest.fixture
def run_journey(folder):
    """Call it with an environment. It installs Cellwall there, and gives what `support.journey` printed."""

    def run(environment):
        environment.add_with_uv(CHECKOUT)
        programs = Path(environment.python).parent
        environ = os.environ | {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "PYTHONPATH": str(CHECKOUT / "tests"),
        }
        for command in (
            [programs / "cellwall", "setup"],
            [environment.python, "-m", "support.journey", folder],
        ):
            done = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)
            assert done.returncode == 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done.stdout.strip()

    return run
