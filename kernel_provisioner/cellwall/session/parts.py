"""The parts of a session, as `assembly` has built them."""

from dataclasses import dataclass

from cellwall.model.events import EventFeed
from cellwall.session.activity import Activity
from cellwall.session.asking import Asking
from cellwall.session.audit import Audit
from cellwall.session.cell import RunningCells
from cellwall.session.cell_display import CellDisplay
from cellwall.session.cells import Cells
from cellwall.session.changes import Changes
from cellwall.session.checkpoint_files import CheckpointFiles
from cellwall.session.commands import Commands
from cellwall.session.describe import Description
from cellwall.session.dispatcher import Dispatcher
from cellwall.session.endings import Endings
from cellwall.session.forwards import Forwards
from cellwall.session.grants import Grants
from cellwall.session.host_functions import HostFunctions
from cellwall.session.idleness import IdleWatch
from cellwall.session.lifetime import Lifetime
from cellwall.session.network import Network
from cellwall.session.package_desk import PackageDesk
from cellwall.session.packages import Packages
from cellwall.session.refusals import Refusals
from cellwall.session.restores import Restores
from cellwall.session.saves import Saves
from cellwall.session.session import Session
from cellwall.session.step_taker import StepTaker
from cellwall.session.stored_values import StoredValues
from cellwall.session.undo import Undo
from cellwall.workspace.files import Workspace


@dataclass(frozen=True)
class SessionParts:
    """Those that the routine, the supervisor and its control API call."""

    slowness: float
    session: Session
    saves: Saves
    restores: Restores
    step_taker: StepTaker
    undo: Undo
    endings: Endings
    checkpoints: CheckpointFiles
    dispatcher: Dispatcher
    cells: Cells
    changes: Changes
    running: RunningCells
    activity: Activity
    idle_watch: IdleWatch
    description: Description
    grants: Grants
    asking: Asking
    packages: Packages
    forwards: Forwards
    commands: Commands
    functions: HostFunctions
    lifetime: Lifetime
    display: CellDisplay
    feed: EventFeed
    audit: Audit
    workspace: Workspace
    network: Network
    package_desk: PackageDesk
    refusals: Refusals
    stored: StoredValues
