"""What a supervisor and the broker say to each other: lines of JSON.

A connection opens with one byte, VERSION, which carries the descriptor of the sandbox's stream. A request
has `id`, `call` and `arguments`, and its answer `id` with `result` or `error`. A line with `memory` comes
unasked. The sandbox ends when the connection does.
"""

import json
from collections.abc import Mapping
from typing import Any

from cellwall.backends.protocol import ClusterError
from cellwall.model.errors import SandboxError

# Also covers the calls between broker and actor.
VERSION = 3


class Unreachable(ClusterError):
    """The cluster is out of reach, so this broker is of no more use."""


def line_of(fields: Mapping[str, Any]) -> bytes:
    return json.dumps(fields, default=str).encode() + b"\n"


def error_fields(error: SandboxError) -> dict[str, Any]:
    return error.to_json() | {"of_cluster": isinstance(error, ClusterError)}


def error_from(fields: Mapping[str, Any]) -> SandboxError:
    return (ClusterError if fields["of_cluster"] else SandboxError).from_json(fields)
