"""Everything that can happen to a session, as frozen values. state.py says when each may happen."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from cellwall.model.errors import SandboxError
from cellwall.session.records.lineage import CellRun, Lineage
from cellwall.store.checkpoints.manifests import CheckpointManifest


class Move(Enum):
    """Slow work on the sandbox as a whole. As an event, a move is its own beginning.

    The values are those of `move` in the control API.
    """

    STARTING = "starting"
    WAKING = "waking"
    SAVING = "saving"
    HIBERNATING = "hibernating"
    RESTORING = "restoring"
    STOPPING = "stopping"


@dataclass(frozen=True)
class MoveEnded:
    """The move that began last has succeeded or failed."""


@dataclass(frozen=True)
class Started:
    """A new interpreter came from the template."""

    guest_limits: Mapping[str, int]


@dataclass(frozen=True)
class Woke:
    """The interpreter came back from its sleep."""


@dataclass(frozen=True)
class Restored:
    """A checkpoint's interpreter took the place of whatever there was."""

    lineage: Lineage
    guest_limits: Mapping[str, int]
    cell_count: int


@dataclass(frozen=True)
class Emptied:
    """An undo went back to before the interpreter had run anything, so the template can give it again."""


@dataclass(frozen=True)
class Slept:
    """The interpreter was saved as `sleep`, and its sandbox has ended."""

    sleep: CheckpointManifest
    earlier_loss: SandboxError | None  # A loss that was already unreported when the snapshot was taken.


@dataclass(frozen=True)
class Released:
    """The interpreter ended with nothing to report: it was never used, or a cell asked it to exit."""


@dataclass(frozen=True)
class Lost:
    """The interpreter, or its sleeping state, is gone, and the user did not ask for that."""

    error: SandboxError


@dataclass(frozen=True)
class LossReported:
    """A cell that the user can see has failed with `error`, which may be the unreported loss."""

    error: SandboxError


@dataclass(frozen=True)
class LossUnheard:
    """A loss was reported to a caller who had hung up, so the next cell must report it again."""

    error: SandboxError


@dataclass(frozen=True)
class CodeSent:
    """A cell's code goes to the interpreter. `run` is None for a cell that stays out of the history."""

    run: CellRun | None


@dataclass(frozen=True)
class Used:
    """Something other than a cell may change the guest: a widget's message, the debugger, a file call."""


@dataclass(frozen=True)
class CellNoted:
    """A cell belongs to the present state, whether or not it had code for the interpreter."""

    run: CellRun
    is_rerun: bool = False  # An undo has run it again, which its notebook does not show.


@dataclass(frozen=True)
class CountReached:
    """This execution count has been given out."""

    count: int


@dataclass(frozen=True)
class FilesCounted:
    """The agent has said how many files and folders the sandbox holds."""

    count: int


@dataclass(frozen=True)
class PreludeGiven:
    """A client has sent set-up code that every later interpreter must run too."""

    code: str


@dataclass(frozen=True)
class StopAsked:
    """The session is to end for good. From now on, a request that needs a sandbox fails with `error`."""

    error: SandboxError


@dataclass(frozen=True)
class Stopped:
    """The last sandbox has ended."""


Event = (
    Move
    | MoveEnded
    | Started
    | Woke
    | Restored
    | Emptied
    | Slept
    | Released
    | Lost
    | LossReported
    | LossUnheard
    | CodeSent
    | Used
    | CellNoted
    | CountReached
    | FilesCounted
    | PreludeGiven
    | StopAsked
    | Stopped
)
