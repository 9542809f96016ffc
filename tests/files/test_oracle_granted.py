"""The half of the long run of test_oracle.py that has a grant. A worker takes a whole file."""

import pytest

from support.oracle import GRANTED
from support.sequences import play


@pytest.mark.thorough
@pytest.mark.timeout(900)
@pytest.mark.parametrize("first", range(1000, 2000, 100))
def test_a_hundred_sequences_with_a_grant(tmp_path, first):
    play(tmp_path, GRANTED, range(first, first + 100))
