"""The parts of a session, as `assembly` has built them."""

from dataclasses import dataclass

from cellwall.model.events import EventFeed
from cellwall.session.audit import Audit
from cellwall.session.cells.cells import Cells
from cellwall.session.cells.describe import Description
from cellwall.session.cells.dispatcher import Dispatcher
from cellwall.session.cells.display import CellDisplay
from cellwall.session.cells.environment import ProjectEnvironment
from cellwall.session.cells.refusals import Refusals
from cellwall.session.cells.startup import Startup
from cellwall.session.core.activity import Activity
from cellwall.session.core.cell import RunningCells
from cellwall.session.core.session import Session
from cellwall.session.core.step_store import StepStore
from cellwall.session.grants.asking import Asking
from cellwall.session.grants.grants import Grants
from cellwall.session.grants.memory_hold import MemoryHold
from cellwall.session.moves.endings import Endings
from cellwall.session.moves.idleness import IdleWatch
from cellwall.session.moves.lifetime import Lifetime
from cellwall.session.moves.restores import Restores
from cellwall.session.moves.saves import Saves
from cellwall.session.moves.step_taker import StepTaker
from cellwall.session.moves.undo import Undo
from cellwall.session.outside.ask_desk import AskDesk
from cellwall.session.outside.changes import Changes
from cellwall.session.outside.commands import Commands
from cellwall.session.outside.forwards import Forwards
from cellwall.session.outside.host_functions import HostFunctions
from cellwall.session.outside.network import Network
from cellwall.session.outside.package_desk import PackageDesk
from cellwall.session.outside.package_sets import PackageSets
from cellwall.session.outside.packages import Packages
from cellwall.session.outside.servers import Servers
from cellwall.session.outside.stored_values import StoredValues
from cellwall.session.outside.tools import Tools
from cellwall.session.outside.variables import Variables
from cellwall.session.records.checkpoint_files import CheckpointFiles
from cellwall.session.reuse.chain import Chain
from cellwall.session.reuse.recorder import Recorder
from cellwall.workspace.files import Workspace


@dataclass(frozen=True)
class SessionParts:
    """Those that the routine, the supervisor and its control API call."""

    slowness: float
    session: Session
    saves: Saves
    restores: Restores
    steps: StepStore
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
    servers: Servers
    commands: Commands
    functions: HostFunctions
    lifetime: Lifetime
    display: CellDisplay
    feed: EventFeed
    audit: Audit
    workspace: Workspace
    network: Network
    package_desk: PackageDesk
    package_sets: PackageSets
    tools: Tools
    environment: ProjectEnvironment
    variables: Variables
    memory_hold: MemoryHold
    ask_desk: AskDesk
    startup: Startup
    chain: Chain
    recorder: Recorder
    refusals: Refusals
    stored: StoredValues
