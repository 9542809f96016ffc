import re
from pathlib import Path

from cellwall.model.profile import Profile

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
