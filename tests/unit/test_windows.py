"""Where a sandbox's server is shown when the browser is on another machine."""

import asyncio
import re
from types import SimpleNamespace

import pytest

from cellwall import SandboxError
from cellwall_server.windows import Windows


def address(origin, port):
    async def grants(call):
        return [{"kind": "port", "subject": "6006"}]

    async def opened():
        windows = Windows(origin, "127.0.0.1:0")
        try:
            return await windows.open("sandbox", SimpleNamespace(call=grants), port, is_local=False)
        finally:
            windows.close()

    return asyncio.run(opened())


def test_it_needs_a_second_origin_and_a_grant():
    assert re.match(r"https://cw\w{16}\.apps\.example/", address("https://*.apps.example", 6006))
    for origin, port, why in (("", 6006, "no second origin"), ("https://*.apps.example", 22, "not granted")):
        with pytest.raises(SandboxError, match=why):
            address(origin, port)
