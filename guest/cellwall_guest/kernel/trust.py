"""Has a library that brings its own copy of the public authorities, as certifi does, trust the gate too."""

import functools
import os
import ssl
from contextlib import suppress
from typing import Any

from cellwall_guest.protocol import paths

# A file of another name is the user's choice of whom to trust, and stays that.
_BUNDLES = ("cacert.pem", "cacerts.txt", "ca-certificates.crt", "ca-bundle.crt")


def install() -> None:
    load = ssl.SSLContext.load_verify_locations

    @functools.wraps(load)
    def load_verify_locations(self: Any, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        load(self, cafile, capath, cadata)
        if cafile is not None and os.path.basename(os.fsdecode(cafile)) in _BUNDLES:
            with suppress(FileNotFoundError):
                load(self, paths.OWN_AUTHORITY)

    setattr(ssl.SSLContext, load.__name__, load_verify_locations)
