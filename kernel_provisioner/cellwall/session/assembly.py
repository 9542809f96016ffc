"""Builds a session and everything around it. Each part is given only parts that were built before it.

None registers itself anywhere: `routine.py` says what is called when.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from cellwall.model import secrets as secret_settings
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.model.grants import is_within
from cellwall.model.mailbox import Mailbox
from cellwall.model.messages import ClientMessage
from cellwall.model.order import Order
from cellwall.model.settings import Settings
from cellwall.model.tasks import Tasks
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.starter import Starter
from cellwall.session.audit import Audit
from cellwall.session.cells.cells import Cells
from cellwall.session.cells.describe import Description
from cellwall.session.cells.dispatcher import Dispatcher
from cellwall.session.cells.display import CellDisplay
from cellwall.session.cells.environment import ProjectEnvironment
from cellwall.session.cells.grant_magics import GrantMagics
from cellwall.session.cells.magics import Magics
from cellwall.session.cells.refusals import Refusals
from cellwall.session.cells.startup import Startup
from cellwall.session.cells.vscode import Introduction
from cellwall.session.core.activity import Activity, LastUse
from cellwall.session.core.cell import RunningCells
from cellwall.session.core.clients import Clients
from cellwall.session.core.file_limit import FileLimit
from cellwall.session.core.held_look_up import HeldLookUp
from cellwall.session.core.known_answers import KnownAnswers
from cellwall.session.core.pages import Pages
from cellwall.session.core.prompt import Prompt
from cellwall.session.core.relay import Relay
from cellwall.session.core.session import Session
from cellwall.session.core.step_store import StepStore
from cellwall.session.core.subshells import Subshells
from cellwall.session.grants.asking import Asking
from cellwall.session.grants.grants import Grants
from cellwall.session.grants.limit_grants import LimitGrants
from cellwall.session.grants.memory_hold import MemoryHold
from cellwall.session.grants.waiting import Waiting
from cellwall.session.moves.endings import Endings
from cellwall.session.moves.idleness import IdleWatch
from cellwall.session.moves.lifetime import Lifetime
from cellwall.session.moves.naps import Naps
from cellwall.session.moves.reruns import Reruns
from cellwall.session.moves.restores import Restores
from cellwall.session.moves.saves import Saves
from cellwall.session.moves.step_taker import StepTaker
from cellwall.session.moves.undo import Undo
from cellwall.session.outside.ask_desk import AskDesk
from cellwall.session.outside.changes import Changes
from cellwall.session.outside.commands import Commands
from cellwall.session.outside.forwards import Forwards
from cellwall.session.outside.host_functions import HostFunctions
from cellwall.session.outside.installs import Install
from cellwall.session.outside.network import Network
from cellwall.session.outside.package_desk import PackageDesk
from cellwall.session.outside.package_sets import PackageSets
from cellwall.session.outside.packages import Packages
from cellwall.session.outside.servers import Servers
from cellwall.session.outside.stored_values import StoredValues
from cellwall.session.outside.terminal import Terminal
from cellwall.session.outside.tools import Tools
from cellwall.session.outside.variables import Variables
from cellwall.session.parts import SessionParts
from cellwall.session.records.checkpoint_files import CheckpointFiles
from cellwall.session.records.packing import Packing
from cellwall.session.reuse.answers import Answers
from cellwall.session.reuse.catching_up import CatchingUp
from cellwall.session.reuse.chain import Chain
from cellwall.session.reuse.circumstances import Circumstances
from cellwall.session.reuse.recorder import Recorder
from cellwall.session.routine import routine_of
from cellwall.store.chart_libraries import packed_library
from cellwall.store.home import Home
from cellwall.store.images import open_image
from cellwall.store.ledger import Ledger
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Workspace
from cellwall.workspace.rules.hints import hint_for, path_hint_for


def _secrets_of(settings: Settings, workspace: Workspace) -> list[secret_settings.Secret]:
    profile = settings.profile
    for path in workspace.secret_files:
        if workspace.is_shared(Path(path)) or any(is_within(path, each) for each in profile.mounts.values()):
            message = (
                f"{path} holds a secret, and would be shared with the sandbox. Move it out of that folder."
            )
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
    return secret_settings.read(profile.secrets)


def _ledger_for(home: Home, order: Order) -> Ledger:
    ledger = Ledger(home, order.id)
    if order.restarted:
        ledger.take_over()
    elif order.grants_from:
        ledger.grants = Ledger(home, order.grants_from).take_over().grants
    return ledger


def assemble(
    starter: Starter,
    claim: Claim,
    order: Order,
    inputs: Path,
    clients: Clients,
    tasks: Tasks,
    *,
    on_shutdown: Callable[[ClientMessage], None],
    on_moved: Callable[[], None],
) -> SessionParts:
    home, settings, slowness = starter.home, starter.settings, starter.backend.slowness
    profile, mailbox, ledger = settings.profile, Mailbox(), _ledger_for(home, order)
    most_steps = order.usual_steps if profile.steps is None else profile.steps
    workspace = Workspace(
        home,
        settings,
        claim,
        inputs,
        starter.source,
        ledger,
        mailbox,
        is_undoable=most_steps > 0,
        on_moved=on_moved,
    )
    if claim.is_kernel:  # In the SDK, a notice would take the place of a cell's first result.
        mailbox.tell(*settings.policy.doubts)

    def hint(name: str, value: str) -> str | None:
        return hint_for(name, value, starter.python) or path_hint_for(
            name, value, profile.mounts, claim.folder, workspace.rules, workspace.is_shared
        )

    @cache
    def library(name: str) -> tuple[str, str] | None:
        return packed_library(home, name, open_image(home, starter.template.origin.image).packages)

    feed, subshells, running, last_use = EventFeed(claim.id), Subshells(), RunningCells(), LastUse()
    relay = Relay(clients, settings, hint, last_use.touch, library)
    activity = Activity(profile.idle_timeout, last_use, lambda: relay.is_busy)
    checkpoints = CheckpointFiles(home, settings, starter, claim, workspace, Packing(home, tasks))
    answers = KnownAnswers(starter, checkpoints, relay.filter, slowness)
    file_limit = FileLimit(settings.limits, running, mailbox)
    steps = StepStore(most_steps, checkpoints, workspace, feed)

    session = Session(
        starter, workspace, relay, checkpoints, subshells, file_limit, steps, feed, mailbox, tasks
    )
    saves = Saves(session, checkpoints, workspace, relay.filter, subshells, answers, feed)
    restores = Restores(session, saves, checkpoints, starter, workspace, relay, subshells, steps, feed)
    endings = Endings(session, saves, checkpoints, relay, claim, steps, feed)
    step_taker = StepTaker(steps, session, saves, checkpoints, activity, workspace, settings, home)
    reruns = Reruns(steps, session, relay, workspace, settings.limits, slowness)
    undo = Undo(steps, step_taker, session, restores, reruns, checkpoints, workspace, feed)

    limits, prompt = LimitGrants(starter, settings), Prompt(clients, relay)
    grants = Grants(home, settings, session, workspace, ledger, limits, feed)
    asking = Asking(profile.ask, grants, limits, workspace, feed, remembers=claim.is_kernel)
    pages, look_up = Pages(), HeldLookUp()
    waiting = Waiting(session, relay, running, pages, asking, grants, activity, look_up)
    workspace.withheld.ask = waiting.wanted_by_thread
    display = CellDisplay(clients, session, checkpoints, claim, pages)
    secrets = _secrets_of(settings, workspace)
    network = Network(home, settings, secrets, claim, session, grants, waiting, running, steps, feed)
    variables = Variables(settings, grants, waiting, network, workspace, is_remote=claim.is_remote)
    sets, forwards = PackageSets(starter, session, ledger, feed), Forwards(session, activity)
    packages = Packages(starter, session, sets, grants, workspace)
    tools = Tools(home, session, sets, grants, waiting, steps, workspace)
    environment = ProjectEnvironment(
        starter, claim, session, workspace, packages, grants, asking, waiting, display, variables
    )

    def new_install(guest: Guest, terminal: Terminal) -> Install:
        return Install(home, guest, terminal, packages, waiting, claim.owner, settings.policy.storage_quota)

    refusals = Refusals(home, settings, session, workspace, asking, limits, display, running, network)

    ask_desk = AskDesk(session, workspace, waiting, variables, tools)
    startup = Startup(session, waiting, is_wanted=claim.is_kernel and not workspace.rules.nothing)

    chain = Chain(home, claim, workspace, mailbox, profile.reuse)
    circumstances = Circumstances(starter, settings, workspace, grants, variables, startup.has_work)
    catching_up = CatchingUp(chain, session, restores, reruns, checkpoints, workspace, activity)
    reuse = Answers(chain, circumstances, catching_up, session, relay, steps, checkpoints, workspace, pages)
    recorder = Recorder(chain, circumstances, session, steps, step_taker, checkpoints, workspace, ask_desk)

    description = Description(session, undo, activity, starter, settings, claim, workspace, grants, packages)
    changes = Changes(session, workspace, running, feed)
    grant_magics = GrantMagics(asking, grants, prompt, claim)
    cells = Cells(
        session,
        relay,
        subshells,
        running,
        display,
        Magics(
            saves, restores, undo, checkpoints, description, activity, workspace, claim, grant_magics, changes
        ),
        Introduction(session, workspace, claim, home),
        endings,
        feed,
        refusals,
        workspace,
        reuse,
        recorder,
        environment,
        limits=settings.limits,
        in_vscode=claim.in_vscode,
        slowness=slowness,
    )
    dispatcher = Dispatcher(
        session,
        clients,
        relay,
        cells,
        running,
        subshells,
        activity,
        answers,
        checkpoints,
        prompt,
        pages,
        cell_timeout=lambda: settings.limits.cell_timeout,
        on_shutdown=on_shutdown,
        on_reuse_request=chain.ask,
    )
    parts = SessionParts(
        slowness=slowness,
        session=session,
        saves=saves,
        restores=restores,
        steps=steps,
        step_taker=step_taker,
        undo=undo,
        endings=endings,
        checkpoints=checkpoints,
        dispatcher=dispatcher,
        cells=cells,
        changes=changes,
        running=running,
        activity=activity,
        idle_watch=IdleWatch(
            session,
            activity,
            saves,
            Naps(session, saves, checkpoints, activity, look_up, feed),
            endings,
            settings,
            lambda: network.passage.traffic.total + forwards.moved,
        ),
        description=description,
        grants=grants,
        asking=asking,
        packages=packages,
        forwards=forwards,
        servers=Servers(session, running, pages, asking),
        commands=Commands(session, activity, step_taker, settings, feed, slowness),
        functions=HostFunctions(tasks, activity, feed, lambda: steps.may_reach_outside("a host function")),
        lifetime=Lifetime(settings),
        display=display,
        feed=feed,
        audit=Audit(session, starter, settings, claim, secrets),
        workspace=workspace,
        network=network,
        package_desk=PackageDesk(new_install, running, steps, tasks),
        package_sets=sets,
        tools=tools,
        environment=environment,
        variables=variables,
        memory_hold=MemoryHold(settings.limits, limits, waiting, tasks),
        ask_desk=ask_desk,
        startup=startup,
        chain=chain,
        recorder=recorder,
        refusals=refusals,
        stored=StoredValues(home, settings, claim, lambda: workspace.project),
    )
    session.routine = routine_of(parts)
    return parts
