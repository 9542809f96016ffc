"""The certificate authorities that the host trusts, which the gate and the guest then trust too."""

import os
import re
from contextlib import suppress
from pathlib import Path

from cellwall.model.locations import SYSTEM_AUTHORITIES, named_bundles

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def trusted_authorities() -> bytes:
    """Certificates alone, since such a file may also hold a private key."""
    found: list[bytes] = []
    for path in dict.fromkeys([*named_bundles(), *list(filter(os.path.isfile, SYSTEM_AUTHORITIES))[:1]]):
        with suppress(OSError):
            found += _CERTIFICATE.findall(Path(path).read_bytes())
    return b"".join(each + b"\n" for each in dict.fromkeys(found))
