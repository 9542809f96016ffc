"""Whether a host's file was saved before a cell began, which decides if the cell's version may replace it."""

import time

import pytest

from cellwall.model.grants import Forbidden
from cellwall.store.home import Home
from cellwall.workspace.carried.survey import stamp_of
from cellwall.workspace.outbound.write_back import UNKNOWN, WriteBack


@pytest.fixture
def write_back(tmp_path, folder):
    return WriteBack(Home(tmp_path / "state"), folder, [], Forbidden([]), 1 << 20)


def test_a_file_that_was_saved_an_instant_before_the_cell_has_been_seen(write_back, folder):
    for number in range(50):
        (path := folder / "data.csv").write_text(str(number))
        write_back.note_look()
        assert write_back.base_for(path, str(time.time_ns())) == stamp_of(path)


def test_a_file_that_was_saved_during_the_cell_has_not(write_back, folder):
    write_back.note_look()
    time.sleep(0.05)  # Longer than a tick of the clock for files.
    (path := folder / "data.csv").write_text("edited")
    assert write_back.base_for(path, str(time.time_ns())) == UNKNOWN
