"""`cellwall log`."""

import sys
from collections import deque
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from cellwall.cli.display import json_option, plain, print_json, print_table
from cellwall.cli.owners import notebook_path_option
from cellwall.model.units import format_size, parse_duration
from cellwall.store import audit
from cellwall.store.home import Home

_EVENTS = """started start_failed cell_started cell_finished command artifacts checkpoint restored
    hibernated woken replaced settings request answered granted revoked denied denial_forgotten
    undone packages network
    command_killed exposed host_call applied discarded reverted lifetime lost stopped gap""".split()  # noqa: SIM905
_TABLE_ROWS = 50
_WIDTH = 70


def _moment(ctx: click.Context, parameter: click.Parameter, value: str | None) -> datetime | None:
    if value is None:
        return None
    try:
        return datetime.fromisoformat(value).astimezone(UTC)
    except (ValueError, OverflowError):
        try:
            return datetime.now(UTC) - timedelta(seconds=parse_duration(value))
        except (ValueError, OverflowError):
            raise click.BadParameter(
                f"{value!r} is neither a time ago, such as 2h, nor a date, such as 2026-03-01."
            ) from None


def _start_of(text: str | None) -> str:
    first, _, more = (text or "").strip().partition("\n")
    return first[:_WIDTH] + (" …" if len(first) > _WIDTH or more else "")


def _detail(record: dict[str, Any]) -> str:
    code: str = (record.get("error") or {}).get("code", "")
    match record["event"]:
        case "started":
            profile = record["profile"]
            limits = f"{format_size(profile['memory'])}, {profile['cpus']:g} CPUs"
            return f"image {record['image'][:12]}, {limits}, {record['notebook'] or record['client']}"
        case "cell_started":
            return f"[{record['count']}] {_start_of(record['code'])}"
        case "cell_finished":
            outcome = code or _start_of(record["ename"]) or record["status"]
            cut = ", output cut" if record["truncated"] else ""
            return f"[{record['count']}] {outcome} in {record['seconds']:g} s{cut}"
        case "command":
            outcome = f"started as {record['pid']}" if "pid" in record else f"exit {record['exit_code']}"
            return f"{code or outcome}: {_start_of(record['command'])}"
        case "command_killed":
            return str(record["pid"])
        case "exposed":
            return str(record["name"])
        case "host_call":
            return f"{record['name']} {record['ename'] or 'ok'}: {_start_of(record['arguments'])}"
        case "artifacts":
            return _start_of(
                ", ".join(f"{each['path']} {each['sha256'][:12]}" for each in record["artifacts"])
            )
        case "checkpoint" | "restored":
            return f"{record['checkpoint']['name']} ({record['checkpoint']['id']})"
        case "request" | "answered" | "granted" | "revoked" | "denied" | "denial_forgotten":
            about = record.get("request") or record["grant"]
            outcome = record.get("answer") or about.get("scope", "")
            return f"{about['id']} {about['kind']} {about['shown']} {outcome}".strip()
        case "packages":
            listed = (
                f"{each['name']} {each['version']} {each['sha256'][:12]}" for each in record["packages"]
            )
            return _start_of(", ".join(listed))
        case "network":
            sizes = f"{format_size(record['sent'])} sent, {format_size(record['received'])} received"
            refused = f"; {record['refused']} refused: {record['why']}" if record["refused"] else ""
            return f"{record['destination']} {sizes}{refused}"
        case "applied" | "discarded" | "reverted":
            return _start_of(", ".join(record["paths"]))
        case "gap":
            return f"{record['records']} records could not be written"
        case "stopped" if code == "sandbox_died":  # As the first release logged a plain shutdown.
            return ""
    return code


@click.command("log")
@click.option("--sandbox", help="Only the sandbox whose id begins so.")
@notebook_path_option
@click.option(
    "--event",
    "events",
    multiple=True,
    type=click.Choice(_EVENTS),
    metavar="KIND",
    help=f"Only this kind: {', '.join(_EVENTS)}. May be repeated.",
)
@click.option("--since", callback=_moment, help="A time ago, such as 2h, or a date, such as 2026-03-01.")
@click.option(
    "-n",
    "--last",
    type=click.IntRange(1, sys.maxsize),
    help=f"Only the newest so many. The table shows {_TABLE_ROWS} unless told, and JSON all.",
)
@json_option
def command(
    sandbox: str | None,
    notebook: str | None,
    events: tuple[str, ...],
    since: datetime | None,
    last: int | None,
    as_json: bool,
) -> None:
    """Show the audit log: who ran what, and how it ended.

    Exits with 1, after showing the rest, if a line of the log cannot be read.
    """
    problems: list[str] = []
    found: deque[dict[str, Any]] = deque(maxlen=last or (None if as_json else _TABLE_ROWS))
    matched = 0
    for record in audit.records(Home.current(), problems.append):
        if (
            record["sandbox"].startswith(sandbox or "")
            and notebook in (None, record.get("notebook"), record["sandbox"])
            and record["event"] in (events or [record["event"]])
            and (since is None or datetime.fromisoformat(record["time"]) >= since)
        ):
            found.append(record)
            matched += 1
    if as_json:
        print_json(list(found))
    else:
        rows = [
            [
                f"{datetime.fromisoformat(each['time']).astimezone():%Y-%m-%d %H:%M:%S}",
                each.get("hub_user", each["user"]),
                each["sandbox"][:8],
                each["event"],
                _detail(each),
            ]
            for each in found
        ]
        print_table(["time", "user", "sandbox", "event", "detail"], rows, "No records.")
        if last is None and matched > len(found):
            click.echo(f"These are the newest {len(found)} of {matched:,}; --last shows more.", err=True)
    if problems:
        more = f", and {len(problems) - 1:,} more cannot be read" if len(problems) > 1 else ""
        raise click.ClickException(f"{plain(problems[0])}{more}.")
