"""The certificate authorities that the host trusts, which the gate and the guest then trust too."""

import os
import re
from contextlib import suppress
from pathlib import Path

from cellwall.model.locations import SYSTEM_AUTHORITIES

_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def named_bundles() -> list[str]:
    """Those that the user has chosen besides the system's, such as a company's."""
    return [path for each in _VARIABLES if (path := os.environ.get(each)) and path not in SYSTEM_AUTHORITIES]


def trusted_authorities() -> bytes:
    """Certificates alone, since such a file may also hold a private key."""
    found: list[bytes] = []
    for path in dict.fromkeys([*named_bundles(), *list(filter(os.path.isfile, SYSTEM_AUTHORITIES))[:1]]):
        with suppress(OSError):
            found += _CERTIFICATE.findall(Path(path).read_bytes())
    return b"".join(each + b"\n" for each in dict.fromkeys(found))
