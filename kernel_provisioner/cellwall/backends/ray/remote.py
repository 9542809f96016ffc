"""Calls to an actor, with Ray's failures turned into Cellwall's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from cellwall.backends.protocol import ClusterError
from cellwall.model.errors import ErrorCode, SandboxError


class NodeLost(ClusterError):
    """The actor is gone, or out of reach."""


@dataclass(frozen=True)
class Remote:
    actor: Any
    node_id: str
    node: str

    def begin(self, method: str, *arguments: object) -> Any:
        return getattr(self.actor, method).remote(*arguments)

    def finish(self, call: Any, timeout: float | None = None) -> Any:
        with self.translated():
            return ray.get(call, timeout=timeout)

    def call(self, method: str, *arguments: object, timeout: float | None = None) -> Any:
        return self.finish(self.begin(method, *arguments), timeout)

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except RayTaskError as error:
            if isinstance(error.cause, SandboxError):
                raise error.cause from None
            message = f"Cellwall failed on the node {self.node}: {error.cause}."
            raise SandboxError(ErrorCode.BACKEND_UNAVAILABLE, message) from error
        except RayError as error:
            message = f"The node {self.node} was lost ({type(error).__name__})."
            raise NodeLost(ErrorCode.BACKEND_UNAVAILABLE, message) from error
