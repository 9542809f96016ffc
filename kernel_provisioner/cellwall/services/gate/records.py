"""Looks up the records other than addresses that a granted name has, as `mongodb+srv://` needs them."""

from dns import asyncresolver, exception, rcode, resolver

REFUSED: tuple[int, list[str]] = rcode.REFUSED, []
_MOST_BYTES = 16_000


async def look_up(name: str, kind: int) -> tuple[int, list[str]]:
    """DNS's code of reply, and each record's data in hex."""
    try:
        answer = await asyncresolver.resolve(f"{name}.", f"TYPE{kind}", raise_on_no_answer=False)
    except resolver.NXDOMAIN:
        return rcode.NXDOMAIN, []
    except (exception.DNSException, OSError):
        return rcode.SERVFAIL, []
    records = [(each.to_wire() or b"").hex() for each in answer]
    return (rcode.NOERROR, records) if sum(map(len, records)) < 2 * _MOST_BYTES else (rcode.SERVFAIL, [])
