"""What a sandbox is and how it is doing, for `%sandbox` and `cellwall ls`."""

from typing import Any

from cellwall.model.units import format_duration, format_size
from cellwall.reports.cards import Bundle, report
from cellwall.session.activity import Activity
from cellwall.session.idleness import longest_awake
from cellwall.session.machine import Machine
from cellwall_guest.protocol import paths


def sandbox_info(machine: Machine, activity: Activity) -> dict[str, Any]:
    """`env` is given by name only: its values may be secrets."""
    profile, guest = machine.starter.settings.profile, machine.guest
    is_idle = guest is not None and not activity.is_busy
    return {
        "id": machine.claim.id,
        "state": "busy" if guest is not None and not is_idle else machine.state,
        "move": machine.move,
        "backend": profile.backend,
        "node": guest.node if guest else None,
        "caveat": machine.starter.backend.caveat,
        "notebook": machine.claim.notebook,
        "owner": machine.claim.notebook or machine.claim.owner,
        "owner_key": machine.claim.owner,
        "folder": str(machine.claim.folder),
        "is_kernel": machine.claim.is_kernel,
        "image": (guest.launch.origin if guest else (machine.sleep or machine.starter.template).origin).image,
        "profile": vars(profile) | {"env": sorted(profile.env), "idle_timeout": activity.timeout},
        "memory_used": guest.instance.memory_used() if guest else 0,
        "files_used": machine.files_used,
        "sleeps_in": activity.time_left() if is_idle else None,
        "background_load": activity.background_load if guest else None,
        "enforcement": machine.enforcement.mechanism,
        "weaker_limits": machine.enforcement.weaker,
        "shared": _shared(machine),
        "used": machine.used,
        "cells_in_state": machine.lineage.cells if machine.was_rewound else None,
        "requests_in_state": machine.lineage.requests if machine.was_rewound else None,
        "lost": machine.unreported.to_json() if machine.unreported else None,
    }


def _shared(machine: Machine) -> str:
    rules, share = machine.workspace.rules, machine.starter.settings.profile.share
    if rules.nothing:
        return "nothing"
    count = machine.workspace.staging.file_count()
    text = (
        f"{count:,} file{'s' * (count != 1)} of the notebook's folder, as a copy-on-write {paths.WORKSPACE}"
    )
    text += f"; only {', '.join(share)}" if rules.by_glob else ""
    return text + ("; no subfolders, since this is a home folder" if rules.flat else "")


def _why_awake(load: float | None) -> str:
    if load is None:
        return "awake"
    return (
        f"awake past its idle_timeout, since a thread or child process was computing ({load:.0%} of a core)"
    )


def _when_idle(action: str, timeout: float | None, longest: float) -> str:
    if timeout is None:
        return "stays awake"
    delay = f"; background work that uses the CPU puts that off, to {format_duration(longest)} at most"
    return f"{action} after {format_duration(timeout)}" + delay * (longest > timeout)


def sandbox_report(machine: Machine, activity: Activity) -> Bundle:
    profile = machine.starter.settings.profile
    info = sandbox_info(machine, activity)
    times = {
        key: "none" if value is None else format_duration(value)
        for key, value in (
            ("cell", profile.cell_timeout),
            ("life", profile.max_lifetime),
        )
    }
    outputs = {
        "folder": "passive data files go to sandbox-outputs/",
        "in_place": "passive data files go beside the notebook",
        "none": "nothing is exported",
    }
    rows = [
        ["Isolation", f"{machine.starter.backend.title}: no network, a read-only root, no privileges"],
        ["State", _why_awake(info["background_load"]) if machine.guest else info["state"]],
        *([["Node", info["node"]]] if info["node"] else []),
        [
            "Memory",
            f"{format_size(info['memory_used'])} of {format_size(profile.memory)} ({info['enforcement']})",
        ],
        ["CPUs", f"{profile.cpus:g}"],
        ["Disk", f"{format_size(profile.disk)}; {machine.files_used:,} of {profile.files:,} files"],
        ["Processes", f"{profile.processes:,}, each with up to {profile.open_files:,} open files"],
        ["Each cell", f"timeout {times['cell']}; {format_size(profile.output_limit)} of output"],
        [
            "When idle",
            _when_idle(profile.idle_action, activity.timeout, longest_awake(machine)),
        ],
        ["Lifetime", times["life"] if profile.max_lifetime else "unlimited"],
        ["Shared", info["shared"]],
        *([["Mounts", ", ".join(profile.mounts) + " (read-only)"]] if profile.mounts else []),
        *([["Packages", "%pip install uses the wheelhouse"]] if profile.wheelhouse else []),
        ["Outputs", f"{outputs[profile.outputs]}; up to {format_size(profile.artifact_limit)} a file"],
        ["Id", info["id"]],
    ]
    notes = [info["caveat"], *(f"Weaker here: {each}" for each in info["weaker_limits"])]
    return report("Sandboxed Python", rows, notes=[note for note in notes if note])
