"""Connects to the first of a name's addresses that answers."""

import asyncio
import socket
from contextlib import suppress

from cellwall.model.addresses import Address, address_of

_HEAD_START = 0.25  # Of each address over the next.


class Refusal(Exception):
    def __init__(self, why: str, wish: str | None = None) -> None:
        """`why` is half a sentence, and `wish` a destination whose grant would lift the refusal."""
        self.why, self.wish = why, wish


def family_of(address: Address) -> socket.AddressFamily:
    return socket.AF_INET if address.version == 4 else socket.AF_INET6


async def _connected(address: Address, port: int, delay: float) -> socket.socket:
    if delay:
        await asyncio.sleep(delay)
    sock = socket.socket(family_of(address), socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        await asyncio.get_running_loop().sock_connect(sock, (str(address), port))
    except BaseException:
        sock.close()
        raise
    return sock


async def first_to_connect(addresses: list[Address], port: int) -> socket.socket:
    if len(addresses) == 1:
        return await _connected(addresses[0], port, 0)
    tries = [asyncio.create_task(_connected(each, port, n * _HEAD_START)) for n, each in enumerate(addresses)]
    try:
        for attempt in asyncio.as_completed(tries):
            with suppress(OSError):
                return await attempt
        return tries[0].result()
    finally:
        for attempt in tries:
            attempt.cancel()


async def addresses_of(host: str, port: int) -> list[Address]:
    """Raises OSError."""
    if address := address_of(host):
        return [address]
    records = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(filter(None, dict.fromkeys(address_of(str(each[4][0])) for each in records)))
