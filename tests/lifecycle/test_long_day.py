"""Nothing is lost in a long mixture of moves. `--rounds` and `--seed` give a longer or another day."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

EVERY_MOVE = """change start fork save save_at_once restore sleep stop stop_sleepers_at_once rename rename_folder
    save_file_anew delete_notebook delete_checkpoints clean_up"""


@pytest.mark.thorough
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(("weather", "rounds"), [("calm", 45), ("faults", 100)])
def test_what_must_exist_does(empty_home, environment, folder, request, weather, rounds):
    options = request.config.option
    day = [folder, environment.python, options.seed, options.rounds or rounds, weather]
    done = subprocess.run(
        ["unshare", "-Urm", sys.executable, "-m", "support.long_day", *map(str, day)],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        stdout=subprocess.PIPE,
    )
    assert done.returncode == 0
    print(made := json.loads(done.stdout))
    assert set(made) == {*EVERY_MOVE.split(), *["kill", "fill_the_disk"] * (weather == "faults")}
