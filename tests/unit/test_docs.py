import ast
import os
import re
from pathlib import Path

from cellwall.model.profile import Profile
from support.kernels import cellwall

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *CHECKOUT.glob("docs/*.md")]


def test_every_test_that_a_promise_names_exists():
    named = set(re.findall(r"`(test_\w+)`", (CHECKOUT / "docs/security.md").read_text()))
    defined = {
        name
        for path in CHECKOUT.glob("tests/**/*.py")
        for name in re.findall(r"def (test_\w+)", path.read_text())
    }
    assert len(named) > 20 and named - defined == set()


def test_no_test_that_a_promise_names_waits_for_the_thorough_run():
    named = set(re.findall(r"`(test_\w+)`", (CHECKOUT / "docs/security.md").read_text()))
    marked = set()
    for path in CHECKOUT.glob("tests/**/*.py"):
        is_whole = re.search(r"(?m)^pytestmark = .*thorough", text := path.read_text())
        for each in (each for each in ast.parse(text).body if hasattr(each, "decorator_list")):
            if is_whole or "pytest.mark.thorough" in map(ast.unparse, each.decorator_list):
                marked.add(each.name)
    assert len(marked) > 50 and named & marked == set()


def test_the_audit_list_is_complete_and_its_first_tier_is_short():
    tiers = (CHECKOUT / "docs/security.md").read_text().partition("## What to audit")[2].split("**The rest**")
    host = CHECKOUT / "kernel_provisioner/cellwall"
    names = [re.findall(r"`([\w/]+(?:/|\.py))`", "".join(re.findall(r"(?m)^\|.*", tier))) for tier in tiers]
    first, rest = (
        [host / each if (host / each).exists() else CHECKOUT / each for each in tier] for tier in names
    )
    assert [each for each in first + rest if not each.exists()] == []
    assert 500 < sum(len(each.read_text().splitlines()) for each in first) <= 1350
    hears_a_guest = re.compile(
        r"guest_json|GuestMessage|(agent|link)\.call\(|guest\.ask\("
        r"|cellwall_guest\.protocol(\.| import .*)(calls|commands|splices|substreams|microvm|shapes|kernel_channel|fuse)"
    )
    modules = [each for each in host.rglob("*.py") if hears_a_guest.search(each.read_text())]
    assert len(modules) > 30
    assert [each for each in modules if not any(map(each.is_relative_to, first + rest))] == []


def test_every_link_between_pages_leads_somewhere():
    def leads_somewhere(page, link):
        path, _, anchor = link.partition("#")
        if not (target := page.parent / path if path else page).exists() or not anchor:
            return target.exists()
        titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
        return anchor in (re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles)

    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)]+)", page.read_text())]
    assert links and [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_every_key_of_the_profile_is_documented():
    assert set(Profile.model_fields) <= set(
        re.findall(r"^\| `(\w+)` \|", (CHECKOUT / "docs/settings.md").read_text(), re.M)
    )


def test_the_log_can_be_filtered_by_every_event_that_is_documented(tmp_path):
    table = (CHECKOUT / "docs/teams.md").read_text().partition("| `started`")[2].partition("\n\n")[0]
    named = {name for row in table.splitlines()[1:] for name in re.findall(r"`(\w+)`", row.split("|")[1])}
    flags = [f"--event={name}" for name in named]
    assert len(named) > 20
    cellwall("log", *flags, env=os.environ | {"CELLWALL_HOME": str(tmp_path)})
