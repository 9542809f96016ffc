"""Says what a request asks and what allowing it would expose. Only its subject is the guest's."""

import re
import shlex
import stat
from contextlib import suppress
from pathlib import Path

from cellwall.model import environments, variables
from cellwall.model.addresses import Reach, address_of, reach_of
from cellwall.model.credentials import is_credential_variable, is_dotenv_name
from cellwall.model.destinations import parse_destination
from cellwall.model.grants import (
    ENVIRONMENT,
    LIMIT,
    NETWORK,
    PACKAGE,
    PORT,
    READ,
    TOOL,
    VARIABLE,
    Wish,
    shown,
)
from cellwall.store.stamps import pinned
from cellwall.workspace.rules.kinds import why_active
from cellwall.workspace.rules.project import ipython_profile, model_cache
from cellwall.workspace.rules.sharing import HISTORY
from cellwall_guest.protocol.outside import pinned_address

_FILTERED = "Hidden files, credentials and what .cellwallignore lists stay out."
# A quoted value may run over several lines, none of which is a name.
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.]{0,63})[ \t]*=[ \t]*("[^"]*"|'[^']*'|(?!=).*)""",
    re.M | re.ASCII,
)
_MOST_READ, _MOST_NAMES = 1 << 16, 40


def wording(wish: Wish, project: Path, details: str | None) -> tuple[str, str]:
    subject = shown(wish.subject)
    if wish.kind == LIMIT:
        key, _, value = subject.partition("=")
        cost = "The sandbox may then use that much of this machine. "
        return f"Raise {key} to {value}?", cost + (details or "It takes effect with no restart.")
    if wish.kind == PACKAGE:
        return (
            f"Install {subject.replace(' ', ', ')}?",
            "Your package index would be asked for these names, and for what they depend on. Their code "
            "runs only in the sandbox. Check the spelling, since a name can itself carry data out.",
        )
    if wish.kind == PORT:
        return (
            f"Open the server on port {subject}?",
            "It opens in a tab of its own, for you alone. Its script is the cell's. That cannot reach "
            "Jupyter or fetch from elsewhere, but it could send the tab to another site with what the cell "
            "knew, and show you anything. Type no password there.",
        )
    if wish.kind == TOOL:
        return (
            f"Add the program {subject}?",
            "The sandbox would get a copy of this machine's, with the files that it needs. It runs only "
            "there, and variables are kept.",
        )
    if wish.kind == ENVIRONMENT:
        file, words = environments.split(wish.subject)
        history = ", with its git history" * (environments.HISTORY in words)
        return (
            f"Use the project's own environment, from {shown(file)}?",
            f"{details or ''} Its code runs only in sandboxes. Cells could read the project{history}. If a "
            "cell has run already, it applies after a restart.".strip(),
        )
    if wish.kind == NETWORK and (address := pinned_address(wish.subject)):
        name = wish.subject.partition("@")[0]
        return f"{name} leads to {address}. Let the sandbox reach it there?", _exposed_by(wish.subject)
    if wish.kind == NETWORK:
        return f"Let the sandbox reach {subject}?", _exposed_by(wish.subject)
    if wish.kind == VARIABLE and variables.needs_host(wish.subject):
        return (
            f"Let cells use {subject} as a secret?",
            "It looks like a credential, so the sandbox gets only a placeholder. The real value is put into "
            "the headers of HTTPS requests to the one host that you name.",
        )
    if wish.kind == VARIABLE:
        return f"Pass the variable {subject}?", "Cells could read the value that it has in Jupyter."
    if wish.kind == READ and is_dotenv_name(Path(wish.subject).name):
        return f"Share {subject}?", _exposed_by_dotenv(wish.subject)
    if wish.kind == READ and wish.subject == ipython_profile():
        return (
            f"Run your IPython startup files and configuration, from {subject}?",
            "They would run in the sandbox, and cells could read them. Your history stays out.",
        )
    if wish.kind == READ and Path(wish.subject).name == HISTORY:
        return (
            f"Share the git history {subject}?",
            "Cells could read every version of every file that was ever committed, but change nothing.",
        )
    if wish.kind == READ and wish.is_active:
        whose = f"kernels with no notebook in {subject}" if wish.subject == str(project) else subject
        return (
            f"Use the changes left pending by {whose}?",
            "Code that was written there would run with this kernel's grants, and files that were made from "
            "another kernel's mounts or secrets could be read here. `cellwall changes diff` shows them.",
        )
    if wish.kind == READ and wish.subject == str(project):
        exposes = f"Cells could read every file in it, and its source code would be live. {_FILTERED}"
        return f"Share the project {subject}?", f"{exposes} What cells change there stays pending."
    if wish.kind == READ and wish.subject == model_cache():
        exposes = "Cells could read every model and dataset in it, private ones too. Your token stays out."
        return f"Share the Hugging Face cache {subject}?", exposes
    if wish.kind == READ:
        return (
            f"Share {subject}?",
            f"Cells could read it and every file beneath it, but change nothing. {_FILTERED}",
        )
    if wish.covers_code:
        return (
            f"Apply every change in {shown(wish.path)}, code and configuration too?",
            "Cells could then write programs and settings there, which act outside the sandbox, with all "
            "your rights, once something on this machine runs or obeys them. What they replace is kept.",
        )
    if wish.is_active:
        what = why_active(Path(wish.subject).name) or "a program, or in a folder of programs"
        return (
            f"Write {subject}, which a program on this machine may run or obey?",
            f"It is {what}. Whatever cells put in it, now or later, could then act outside the sandbox, with "
            "all your rights. The version that it replaces is kept.",
        )
    return (
        f"Apply changes in {subject}?",
        "Cells could create, replace and delete data files there, but no code, notebook, hidden file or "
        "configuration. Each replaced version is kept. A pickle runs code when it is loaded, "
        "so load one only in a sandbox.",
    )


def command(verb: str, wish: Wish) -> str:
    """To type in the project's folder. The subject may be the guest's, so it is one quoted word."""
    is_secret = verb == "allow" and wish.kind == VARIABLE and variables.needs_host(wish.subject)
    subject = wish.subject if wish.subject.isprintable() and "`" not in wish.subject else "SUBJECT"
    return f"`cellwall {verb} {wish.kind} {shlex.quote(subject)}{'@HOST' if is_secret else ''}`"


def _exposed_by_dotenv(path: str) -> str:
    """Its names, and never a value."""
    text = ""
    with suppress(OSError), pinned(path) as (pin, found):
        if stat.S_ISREG(found.st_mode):
            with open(pin, encoding="utf-8-sig", errors="replace") as file:
                text = file.read(_MOST_READ)
    values = dict(_ASSIGNMENT.findall(text))
    names = ", ".join(list(values)[:_MOST_NAMES]) + (" and more" if len(values) > _MOST_NAMES else "")
    exposes = f"Cells could read all its values{f': {names}' if names else ''}."
    if keys := [name for name, value in values.items() if is_credential_variable(name, value)]:
        exposes += (
            f" Of these, {', '.join(keys[:_MOST_NAMES])} may be credentials, which cells could pass on."
        )
    return exposes


def _exposed_by(destination: str) -> str:
    host, port = parse_destination(destination.partition("@")[0])
    reach = (
        reach_of(address) if (address := address_of(pinned_address(destination) or host)) else Reach.PUBLIC
    )
    where = {
        Reach.LOOPBACK: "This is a program on your own machine, which may trust whoever connects to it. ",
        Reach.PRIVATE: "This is an address on your own network. ",
    }.get(reach, "")
    ports = "" if port else "This opens ports 80 and 443. "
    return f"{where}{ports}Cells could send it anything that they can read, and use it in your name."
