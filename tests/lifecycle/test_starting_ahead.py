"""runsc sets a sandbox up while the snapshot's memory is still being put together."""

import subprocess
import sys
from pathlib import Path

import pytest

from cellwall.model.errors import ErrorCode


@pytest.mark.parametrize(
    ("memory", "outcome"),
    [
        pytest.param("complete", "ok", id="once it is whole"),
        pytest.param("empty", ErrorCode.BACKEND_UNAVAILABLE, id="control: with no pages"),
        pytest.param("damaged", ErrorCode.CHECKPOINT_CORRUPT, id="when it turns out damaged"),
    ],
)
def test_the_memory_is_read_only_after_it_has_come(own_home, memory, outcome):
    command = [sys.executable, "-m", "support.late_memory", memory]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True).strip() == outcome
