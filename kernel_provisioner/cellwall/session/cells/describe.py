"""What a sandbox is and how it is doing, for `%sandbox` and `cellwall ls`."""

from typing import Any

from cellwall.model.grants import shown
from cellwall.model.settings import Settings
from cellwall.model.units import format_duration, format_size
from cellwall.reports.cards import Bundle, report
from cellwall.sandbox.starter import Starter
from cellwall.session.core.activity import Activity
from cellwall.session.core.session import Session
from cellwall.session.grants.grants import Grants
from cellwall.session.moves.idleness import longest_awake
from cellwall.session.moves.undo import Undo
from cellwall.session.outside.packages import Packages
from cellwall.store.images import open_image
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Workspace
from cellwall_guest.protocol import paths


def _why_awake(load: float | None, is_transferring: bool) -> str:
    if is_transferring:
        return "awake past its idle_timeout, since a transfer was under way"
    if load is None:
        return "awake"
    return (
        f"awake past its idle_timeout, since a thread or child process was computing ({load:.0%} of a core)"
    )


def _when_idle(action: str, timeout: float | None, longest: float) -> str:
    if timeout is None:
        return "stays awake"
    delay = f"; background work that uses the CPU puts that off, to {format_duration(longest)} at most"
    return f"{action} after {format_duration(timeout)}" + (delay if longest > timeout else "")


class Description:
    def __init__(
        self,
        session: Session,
        undo: Undo,
        activity: Activity,
        starter: Starter,
        settings: Settings,
        claim: Claim,
        workspace: Workspace,
        grants: Grants,
        packages: Packages,
    ) -> None:
        self._grants = grants
        self._packages = packages
        self._session = session
        self._undo = undo
        self._activity = activity
        self._starter = starter
        self._settings = settings
        self._claim = claim
        self._workspace = workspace
        self._backend = starter.backend

    def info(self) -> dict[str, Any]:
        profile, state, guest = self._settings.profile, self._session.state, self._session.guest
        is_idle = guest is not None and not self._activity.is_busy
        status = "busy" if guest is not None and not is_idle else state.status
        origin = (guest.launch if guest else state.sleep or self._starter.template).origin
        oci = open_image(self._starter.home, origin.image).oci if origin.root else None
        return {
            "id": self._claim.id,
            "state": "hibernated" if guest and guest.is_away else status,
            "move": state.move.value if state.move else None,
            "backend": profile.backend,
            "node": guest.node if guest else None,
            "caveat": self._backend.caveat,
            "notebook": self._claim.notebook,
            "owner": self._claim.notebook or self._claim.owner,
            "owner_key": self._claim.owner,
            "folder": str(self._claim.folder),
            "is_kernel": self._claim.is_kernel,
            "is_remote": self._claim.is_remote,
            "metadata": self._claim.metadata,
            "image": origin.image,
            "root": oci and oci.summary(),
            "profile": self._settings.public_profile() | {"idle_timeout": self._activity.timeout},
            "network": self._grants.destinations,
            "packages": [each.summary() for each in self._packages.installed],
            "memory_used": guest.instance.memory_used() if guest else 0,
            "files_used": state.files_used,
            "sleeps_in": self._activity.time_left() if is_idle else None,
            "background_load": self._activity.background_load if guest else None,
            "enforcement": self._session.enforcement.mechanism,
            "weaker_limits": self._session.enforcement.weaker,
            "shared": self._shared(),
            "project": str(self._workspace.project),
            "shares_project": self._workspace.shares_project,
            "used": state.used,
            "steps_kept": self._undo.most,
            "steps_note": self._undo.note(),
            "cells_in_state": state.lineage.cells if state.was_rewound else None,
            "requests_in_state": state.lineage.requests if state.was_rewound else None,
            "latest_in_state": state.lineage.shared_with(state.all_runs) if state.was_rewound else None,
            "lost": state.loss.to_json() if state.loss else None,
        }

    def _shared(self) -> str:
        workspace = self._workspace
        granted = sorted(workspace.tree.users.named - {str(workspace.project)})
        more = f"; and {', '.join(map(shown, granted))}" if granted else ""
        if workspace.shares_project:
            return f"the project {shown(str(workspace.project))}{more}"
        return self._shared_folder() + more

    def _shared_folder(self) -> str:
        rules, share = self._workspace.rules, self._settings.profile.share
        if rules.nothing:
            return "nothing"
        text = f"the notebook's folder, as {paths.WORKSPACE}"
        text += f"; only {', '.join(share)}" if rules.by_glob else ""
        return text + ("; no subfolders, since this is a home folder" if rules.flat else "")

    def report(self) -> Bundle:
        profile, limits = self._settings.profile, self._settings.limits
        info = self.info()
        times = {
            key: "none" if value is None else format_duration(value)
            for key, value in (
                ("cell", limits.cell_timeout),
                ("life", profile.max_lifetime),
            )
        }
        outputs = {
            "folder": "passive data files go to sandbox-outputs/",
            "in_place": "passive data files go beside the notebook",
            "none": "nothing is exported",
        }
        memory = f"{format_size(info['memory_used'])} of {format_size(limits.memory)}"
        network = f"network to {', '.join(info['network'])} only" if info["network"] else "no network"
        awake = _why_awake(info["background_load"], self._activity.is_transferring)
        state = awake if self._session.guest else info["state"]
        added = ", ".join(f"{each['name']} {each['version']}" for each in info["packages"])
        secrets = "; ".join(
            f"{name} for {', '.join(each['hosts'])}" for name, each in profile.secrets.items()
        )
        disk = format_size(limits.disk)
        if self._workspace.room.follows_disk and self._workspace.ledger.layout.is_served:
            disk = f"{format_size(self._workspace.room.total())} for pending changes, and {disk} for /tmp"
        python = shown(profile.interpreter)
        if self._packages.of_project is not None:
            python = "the project's own environment"
        powers, image = "a read-only root, no privileges", []
        if root := info["root"]:
            powers = f"a root of its own, as the user {root['user']}, with no privileges outside"
            named = profile.image or (profile.dockerfile or {}).get("path", "")
            image = [["Image", f"{named} ({root['digest'][:19]})"]]
            whose = {"image": "the image's", "own": f"{python}, version", "none": "none"}[root["python"]]
            python = f"{whose} {root['python_version']}. {root['python_note']}".strip()
        rows = [
            ["Isolation", f"{self._backend.title}: {network}, {powers}"],
            ["State", state],
            *image,
            ["Python", python],
            *([["Node", info["node"]]] if info["node"] else []),
            ["Memory", f"{memory} ({info['enforcement']})"],
            ["CPUs", f"{profile.cpus:g}"],
            ["Disk", f"{disk}; {info['files_used']:,} of {limits.files:,} files"],
            ["Processes", f"{limits.processes:,}, each with up to {limits.open_files:,} open files"],
            ["Each cell", f"timeout {times['cell']}; {format_size(limits.output_limit)} of output"],
            [
                "When idle",
                _when_idle(profile.idle_action, self._activity.timeout, longest_awake(self._settings)),
            ],
            ["Undo", info["steps_note"] or f"up to {info['steps_kept']} steps are kept; %steps lists them"],
            ["Lifetime", times["life"] if profile.max_lifetime else "unlimited"],
            ["Shared", info["shared"]],
            *([["Mounts", ", ".join(profile.mounts) + " (read-only)"]] if profile.mounts else []),
            *([["Packages", "%pip install uses the wheelhouse"]] if profile.wheelhouse else []),
            *([["Installed", added]] if added else []),
            *([["Secrets", secrets]] if secrets else []),
            *([["Applied", ", ".join(profile.writable)]] if profile.writable else []),
            ["Outputs", f"{outputs[profile.outputs]}; up to {format_size(limits.artifact_limit)} a file"],
            ["Id", info["id"]],
        ]
        notes = [info["caveat"], *(f"Weaker here: {each}" for each in info["weaker_limits"])]
        return report("Sandboxed Python", rows, notes=[note for note in notes if note])
