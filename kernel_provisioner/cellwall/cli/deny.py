"""`cellwall deny`."""

import asyncio

import click

from cellwall.cli.allow import find_request
from cellwall.cli.display import print_table
from cellwall.cli.remembered import announce, current_project, typed_path
from cellwall.client.control import ControlClient
from cellwall.model import control_calls as api
from cellwall.model import destinations
from cellwall.model.grants import KINDS, NETWORK, READ, Wish, shown
from cellwall.store.home import Home
from cellwall.store.notebooks.projects import Denials, RememberedGrants
from cellwall.workspace.rules import wishes


def _covers(granted: Wish, wish: Wish) -> bool:
    if granted.kind == wish.kind == NETWORK:
        return destinations.covers([granted.subject], wish.subject)
    return granted.answers(wish)


@click.command("deny")
@click.argument("request", required=False, metavar="[REQUEST | KIND SUBJECT]")
@click.argument("subject", required=False, metavar="")
@click.option("--sandbox", metavar="ID", help="The sandbox or kernel whose request it is.")
@click.option("--forget", is_flag=True, help="Take a no back, so that a cell may ask again.")
def command(request: str | None, subject: str | None, sandbox: str | None, forget: bool) -> None:
    """Remember a no for this folder's project: cells find the thing absent, and do not ask for it.

    \b
    cellwall deny                        list what is denied
    cellwall deny r3                     answer a request
    cellwall deny read .env
    cellwall deny network telemetry.example.com
    """
    home, project = Home.current(), current_project()
    denials = Denials(home, str(project))
    if request is None:
        rows = [[each.kind, shown(each.subject)] for each in denials.all()]
        return print_table(["kind", "subject"], rows, "Nothing is denied in this project.")
    if subject is None and (forget or request.lower() in KINDS):
        raise click.UsageError("Give a kind and a subject, as in: cellwall deny read .env")
    if subject is None:
        owner, found = find_request(home, request, sandbox)
        asyncio.run(ControlClient.find(home, owner).call(api.Answer(found["id"], "no", found["subject"])))
        return click.echo(f"Denied: {found['kind']} {found['shown']}.")
    wish = wishes.named_wish(request, typed_path(request, subject), project, may_be_absent=True)
    if forget:
        if not (forgotten := denials.drop(lambda each: each == wish)):
            raise click.ClickException(f"{shown(wish.subject)} is not denied. `cellwall deny` lists what is.")
        announce(home, "denial_forgotten", str(project), forgotten[0])
        return click.echo(f"Cells may ask again for {wish.kind} {shown(wish.subject)}.")
    remembered = RememberedGrants(home, str(project))
    for grant in () if wish.kind == READ else remembered.all():
        if _covers(grant.wish, wish) and not wish.answers(grant.wish):
            wider = f"{grant.kind} {shown(grant.subject)}"
            raise click.ClickException(
                f"The grant {wider} covers it. First run: cellwall grants revoke {grant.id}"
            )
    for grant in remembered.drop(wish.answers):
        announce(home, "revoked", str(project), grant)
    announce(home, "denied", str(project), denials.add(wish))
    return click.echo(f"Denied for the project {shown(str(project))}: {wish.kind} {shown(wish.subject)}.")
