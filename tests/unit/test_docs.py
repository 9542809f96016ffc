import os
import re
from pathlib import Path

from cellwall.model.profile import Profile
from support.kernels import cellwall

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]


def test_every_test_that_a_promise_names_exists():
    named = set(re.findall(r"`(test_\w+)`", (CHECKOUT / "docs/security.md").read_text()))
    defined = {
        name
        for path in CHECKOUT.glob("tests/**/*.py")
        for name in re.findall(r"def (test_\w+)", path.read_text())
    }
    assert len(named) > 20 and named - defined == set()


def test_every_link_between_pages_leads_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    ]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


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
