"""Keeps connections to servers open between calls. They belong to an event loop, and end with it."""

import asyncio
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aiohttp import ClientSession

_TO_CONNECT = 30
# Less than any usual proxy waits, so that no request meets a connection that is just being closed.
_KEPT_FOR = 4
_kept: dict[asyncio.AbstractEventLoop, tuple["ClientSession", AsyncGenerator["ClientSession", None]]] = {}


async def _while_the_loop_lasts(loop: asyncio.AbstractEventLoop) -> AsyncGenerator["ClientSession", None]:
    """A loop closes its unfinished generators as it ends."""
    import aiohttp

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEPT_FOR),
        cookie_jar=aiohttp.DummyCookieJar(),  # A login's cookie must not speak for another token.
        timeout=aiohttp.ClientTimeout(connect=_TO_CONNECT),
        trust_env=True,
    ) as session:
        try:
            yield session
        finally:
            del _kept[loop]


def has_connections(loop: asyncio.AbstractEventLoop) -> bool:
    return loop in _kept


async def kept_session() -> "ClientSession":
    if (loop := asyncio.get_running_loop()) not in _kept:
        _kept[loop] = await anext(holder := _while_the_loop_lasts(loop)), holder
    for _ in range(3):  # A loop that has stood still now hears which connections the server has closed.
        await asyncio.sleep(0)
    return _kept[loop][0]
