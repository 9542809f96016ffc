import json

import pytest

from cellwall_guest.kernel.packing import pack


@pytest.mark.parametrize(
    ("more", "expected"),
    [({"a": "\udc80"}, {"a": "\ufffd"}), ({1: {(2, 3): b"x"}}, {"1": {"(2, 3)": "eA=="}}), ({"a": {1: 2}}, {"a": {"1": 2}})],
)  # fmt: skip
def test_the_kernel_writes_what_is_not_quite_json(more, expected):
    written = json.loads(pack({"data": {"text/plain": '"' + "\udc80", **more}}))
    assert written == {"data": {"text/plain": '"' + "\ufffd", **expected}}
