"""Asks Ray for a reservation. Ray chooses the node and keeps the queue; this only names those to avoid."""

import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from cellwall.backends.protocol import ClusterError
from cellwall.backends.ray import actor, node
from cellwall.backends.ray.remote import NodeLost, Remote
from cellwall.backends.ray.wire import Unreachable
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import counted, format_duration, format_size

_NODE_ID = "ray.io/node-id"
_PATIENCE = 30
_LOOK_AGAIN = 30
_TICK = 0.25
_WARM_AFTER = 1.0
_DECOY_LIFE = 0.15


@dataclass(frozen=True)
class Demand:
    cpus: float
    memory: int
    wait: float

    def __str__(self) -> str:
        return f"{counted(self.cpus, 'CPU')} and {format_size(self.memory)}"


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpus: float
    memory: int
    features: frozenset[str] = frozenset()
    problem: str | None = None
    seen: float = field(default_factory=time.monotonic)

    def holds(self, demand: Demand) -> bool:
        return self.cpus >= demand.cpus and self.memory >= demand.memory

    def objection(self, needed: frozenset[str]) -> str | None:
        lacking = sorted(needed - self.features)
        shown = ", ".join(lacking[:6]) + (", …" if len(lacking) > 6 else "")
        return self.problem or (f"Its processor lacks {shown}." if lacking else None)


def _only(ids: Iterable[str]) -> dict[str, str]:
    return {_NODE_ID: f"in({','.join(ids)})"}


class Placement:
    def __init__(self, address: str) -> None:
        self._address = address
        self._sandbox: Any = ray.remote(actor.Sandbox)
        self._describe: Any = ray.remote(num_cpus=0, max_retries=0)(node.describe)
        self._warming: dict[str, threading.Timer] = {}
        self._release = node.release()
        self._known: dict[str, Node] = {}
        self._surveying = threading.Lock()
        self._asker = ThreadPoolExecutor(4)

    def nodes(self, *, afresh: bool = False) -> list[Node]:
        """The living nodes. Each that offers CPUs is asked once what it is, and again if it had a problem."""
        try:
            listed = self._asker.submit(ray.nodes).result(_PATIENCE)
        except (TimeoutError, RayError) as error:
            message = f"The Ray cluster at {self._address} does not answer."
            raise Unreachable(ErrorCode.BACKEND_UNAVAILABLE, message) from error
        alive = [
            Node(each["NodeID"], each["NodeName"], offers.get("CPU", 0), int(offers.get("memory", 0)))
            for each in listed
            if each["Alive"] and (offers := each["Resources"])
        ]
        with self._surveying:
            asked = {
                each: self._describe.options(label_selector=_only([each.id])).remote()
                for each in alive
                if each.cpus and (afresh or self._is_unknown(each))
            }
            deadline = time.monotonic() + _PATIENCE
            for each, answer in asked.items():
                self._known[each.id] = self._examined(each, answer, deadline)
            return [self._known.get(each.id, each) for each in alive]

    def _is_unknown(self, listed: Node) -> bool:
        known = self._known.get(listed.id)
        return known is None or (known.problem is not None and listed.seen - known.seen > _LOOK_AGAIN)

    def _examined(self, listed: Node, answer: Any, deadline: float) -> Node:
        try:
            facts = ray.get(answer, timeout=max(0, deadline - time.monotonic()))
            if facts["release"] == self._release:
                return replace(listed, features=frozenset(facts["features"]), problem=facts["problem"])
            problem = f"It has {facts['release']}, and the caller {self._release}."
        except RayTaskError as error:
            cause = str(error.cause).strip().rpartition("\n")[2]
            problem = f"It cannot run Cellwall ({cause}). Install cellwall[ray] beside its Ray."
        except RayError as error:
            ray.cancel(answer)
            problem = f"It does not answer ({type(error).__name__})."
        return replace(listed, problem=problem, seen=time.monotonic())

    def _leave_idle_worker(self, node_id: str) -> None:
        """Ray gives an actor only a worker that has run nothing, and has no call that starts one on a
        chosen node. But it keeps the worker that it began to start for an actor that was then called off.
        """
        decoy = self._sandbox.options(num_cpus=0, label_selector=_only([node_id])).remote()
        time.sleep(_DECOY_LIFE)
        ray.kill(decoy)

    def warm_soon(self, node_id: str) -> None:
        """Starting a Ray worker takes longer than starting a sandbox, so one is started ahead."""
        if (earlier := self._warming.get(node_id)) is not None:
            earlier.cancel()
        timer = self._warming[node_id] = threading.Timer(_WARM_AFTER, self._leave_idle_worker, [node_id])
        timer.start()

    def suits(self, node_id: str, needed: frozenset[str]) -> bool:
        return self._known[node_id].objection(needed) is None

    def _usable(self, nodes: list[Node], demand: Demand, needed: frozenset[str] | None) -> list[Node]:
        """Raises if there are nodes that are large enough, and none of them will do."""
        large = [each for each in nodes if each.holds(demand)]
        usable = [each for each in large if not each.objection(needed or frozenset())]
        if large and not usable:
            reasons = " ".join(f"{each.name}: {each.objection(needed or frozenset())}" for each in large[:5])
            if needed is None:
                raise ClusterError(ErrorCode.BACKEND_UNAVAILABLE, f"No node can run a sandbox. {reasons}")
            raise SandboxError(ErrorCode.CHECKPOINT_INCOMPATIBLE, f"No node can restore it. {reasons}")
        return usable

    def reserve(
        self,
        demand: Demand,
        needed: frozenset[str] | None,
        given_up: threading.Event,
        *,
        is_template: bool,
        only: str | None,
    ) -> Remote:
        """`needed` are the CPU features of the snapshot, and None boots an image to make a template."""
        deadline = time.monotonic() + demand.wait
        while True:
            nodes = [each for each in self.nodes() if only in (None, each.id)]
            usable = self._usable(nodes, demand, needed)
            plainest = min(usable, key=lambda each: len(each.features), default=None)
            options: dict[str, Any] = {"num_cpus": demand.cpus, "memory": demand.memory}
            if plainest and (needed is None or only):
                # Brief, and runs no user's code. A template from the plainest node suits the most.
                options = {"num_cpus": 0, "label_selector": _only([plainest.id])}
                deadline = max(deadline, time.monotonic() + _PATIENCE)
            elif avoided := [each for each in nodes if each.holds(demand) and each not in usable]:
                if is_template and needed and any(not n.problem and n.features < needed for n in avoided):
                    message = "A node with a plainer processor has joined since the template was made."
                    raise SandboxError(ErrorCode.CHECKPOINT_INCOMPATIBLE, message)
                # By exclusion, which leaves an autoscaler free to add a node.
                options["label_selector"] = {_NODE_ID: "!" + _only(each.id for each in avoided)[_NODE_ID]}
            options.update(
                scheduling_strategy="SPREAD", max_concurrency=actor.THREADS, enable_task_events=False
            )
            handle = self._sandbox.options(**options).remote()
            try:
                if (node_id := self._await(handle, deadline, given_up)) is None:
                    raise self._full(demand, bool(usable))
                if node_id not in self._known:
                    self.nodes()
                if node_id in self._known and self.suits(node_id, needed or frozenset()):
                    remote = Remote(handle, node_id, self._known[node_id].name)
                    remote.call("move_in")
                    return remote
            except BaseException:
                ray.kill(handle)
                raise
            ray.kill(handle)

    def _await(self, handle: Any, deadline: float, given_up: threading.Event) -> str | None:
        answer = handle.where.remote()
        while not ray.wait([answer], timeout=_TICK)[0]:
            if given_up.is_set() or time.monotonic() > deadline:
                return None
        try:
            return str(ray.get(answer))
        except RayError as error:
            cause = str(error).strip().rpartition("\n")[2]
            raise NodeLost(ErrorCode.BACKEND_UNAVAILABLE, f"Ray could not start an actor: {cause}") from error

    def _full(self, demand: Demand, is_feasible: bool) -> SandboxError:
        advice = (
            "Shut a sandbox down or %hibernate it, or add a node."
            if is_feasible
            else "None is that large: lower `cpus` or `memory`, or add a larger node."
        )
        return ClusterError(
            ErrorCode.TOO_MANY_SANDBOXES,
            f"No node of the Ray cluster at {self._address} had {demand} free within the queue_timeout of "
            f"{format_duration(demand.wait)}. {advice}",
        )
