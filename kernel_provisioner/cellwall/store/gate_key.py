"""The key from which each sandbox's certificate authority is derived. It never leaves the host."""

import hmac
import os

from cellwall.store.disk import locked, read_record, write_record
from cellwall.store.home import Home

FORMAT = 1


def authority_seed(home: Home, owner: str) -> bytes:
    """By owner, so that a fork or a checkpoint still trusts its gate. Raises OSError or ValueError."""
    path = home.path / "gate-key.json"
    with locked(home.locks / "gate-key"):
        if not path.exists():
            write_record(path, FORMAT, {"key": os.urandom(32).hex()})
    return hmac.digest(bytes.fromhex(read_record(path, FORMAT)["key"]), os.fsencode(owner), "sha256")
