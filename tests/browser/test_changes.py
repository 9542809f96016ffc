"""Pending changes in JupyterLab's panel."""

import re

import nbformat
import pytest
from playwright.sync_api import expect

from browser.lab import wait_until
from browser.sandbox_ui import SandboxUi

EDITS = """import os
open('rows.csv', 'w').write('city,rain\\nOslo,763\\nLima,13\\n')
os.remove('old.csv')
os.makedirs('done/2026'); os.rename('inbox.csv', 'done/2026/inbox.csv')"""


def opened(lab, page, *cells, **files):
    ui = SandboxUi.new(lab, page, *cells)
    for stem, text in files.items():
        (ui.folder / f"{stem}.csv").write_text(text)
    ui.open_panel()
    expect(ui.section("Changes")).to_contain_text("None pending")
    return ui


def row(ui, name):
    return ui.section("Changes").get_by_role("listitem", name=name, exact=True)


def test_changes_are_reviewed_applied_reverted_and_discarded(lab, page, errors):
    code = "os.mkdir('src'); open('src/util.py', 'w').write('N = 1\\n')"
    ui = opened(lab, page, EDITS, code, rows="city,rain\nOslo,763\nLima,16\n", old="o\n", inbox="i\n")
    ui.run(0)
    ui.run(1)
    ui.expect_badge("4 pending changes")
    expect(row(ui, "deleted: old.csv")).to_be_visible()
    expect(row(ui, "renamed: done/2026/inbox.csv")).to_contain_text("from inbox.csv")
    expect(row(ui, "added: src/util.py")).to_contain_text("code")
    ui.press("test.ipynb [1]", row(ui, "modified: rows.csv"))
    expect(ui.cells.nth(0)).to_have_class(re.compile("jp-mod-active"))
    ui.screenshot("changes")

    ui.press("Show the diff: rows.csv")
    expect(ui.dialog.locator("[data-line=deleted]")).to_have_text("-Lima,16")
    expect(ui.dialog.locator("[data-line=added]")).to_have_text("+Lima,13")
    ui.screenshot("diff")
    ui.answer("Close")

    ui.press("Apply: done/2026/")
    ui.expect_badge("3 pending changes")
    assert (ui.folder / "done/2026/inbox.csv").exists() and not (ui.folder / "inbox.csv").exists()
    ui.press("Discard: old.csv")
    ui.answer("Cancel", saying="Discard 1 Change?")
    ui.press("Discard: old.csv")
    ui.answer("Discard")
    ui.expect_badge("2 pending changes")

    ui.press("Apply all")
    ui.answer("Apply only the data", saying="src/util.py")
    expect(row(ui, "modified: rows.csv")).to_have_count(0)
    assert "Lima,13" in (ui.folder / "rows.csv").read_text() and not (ui.folder / "src/util.py").exists()
    ui.press("Revert the last application")
    ui.answer("Revert")
    expect(row(ui, "modified: rows.csv")).to_contain_text("Waits: it was brought back by a revert")
    ui.press("Apply: rows.csv")
    ui.answer("Cancel", saying="Apply It as It Is?")
    assert "Lima,16" in (ui.folder / "rows.csv").read_text()

    ui.press("Apply all")
    ui.answer("Apply anyway")
    expect(ui.section("Changes")).to_contain_text("None pending")
    expect(ui.badge).not_to_have_attribute("aria-label", re.compile("pending"))
    assert (ui.folder / "src/util.py").exists() and (ui.folder / "old.csv").exists()


def test_a_conflict_is_settled_either_way_and_never_unasked(lab, page, errors):
    code = "for name in 'abc': open(f'{name}.csv', 'w').write('theirs')"
    ui = opened(lab, page, code, a="1", b="1", c="1")
    ui.run(0)
    expect(row(ui, "modified: c.csv")).to_be_visible()
    for name in "ab":
        (ui.folder / f"{name}.csv").write_text("mine")
    expect(row(ui, "conflict: b.csv")).to_contain_text("You changed it too")
    ui.screenshot("conflict")
    ui.notebook.page.evaluate(
        "() => jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
    )
    try:
        expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
        expect(page.locator("#jupyterlab-splash")).to_have_count(0)
        ui.screenshot("conflict-dark")
        ui.press("Show the diff: a.csv")
        expect(ui.dialog).to_contain_text("+theirs")
        ui.screenshot("diff-dark")
        ui.answer("Close")
    finally:
        lab.api("PUT", "settings/@jupyterlab/apputils-extension:themes", {"raw": "{}"}, prefix="lab/api")

    ui.press("Apply all")
    ui.answer("Ok", saying="it was changed on the host too")
    assert [(ui.folder / f"{name}.csv").read_text() for name in "ab"] == ["mine", "mine"]
    ui.press("Keep the cell's: a.csv")
    ui.answer("Keep the cell's")
    expect(row(ui, "conflict: a.csv")).to_have_count(0)
    ui.press("Keep mine: b.csv")
    ui.answer("Keep mine")
    expect(row(ui, "conflict: b.csv")).to_have_count(0)
    assert [(ui.folder / f"{name}.csv").read_text() for name in "ab"] == ["theirs", "mine"]


def test_an_answer_holds_only_for_the_changes_that_were_shown(lab, page, errors):
    ui = opened(lab, page, "open('a.py', 'w').write('1')")
    ui.run(0)
    expect(row(ui, "added: a.py")).to_be_visible()
    ui.press("Apply all")
    expect(ui.dialog).to_contain_text("a.py")
    ui.rest("POST", "commands", {"command": "echo 2 > unseen.py"})
    ui.answer("Apply anyway")
    ui.answer("Close", saying="no longer those that were shown")
    expect(row(ui, "added: unseen.py")).to_be_visible()
    assert not list(ui.folder.glob("*.py"))


def test_always_apply_here_covers_code_only_if_that_is_ticked(lab, page, errors):
    write = "import os; os.makedirs('out', exist_ok=True); open('out/{}', 'w').write('1')".format
    ui = opened(lab, page, write("a.csv"), write("b.csv"), write("run.py"))
    ui.run(0)
    ui.press("Always apply here: out/")
    expect(ui.dialog.get_by_role("checkbox")).not_to_be_checked()
    ui.screenshot("always")
    ui.answer("Always apply")
    expect(ui.section("Grants")).to_contain_text("Write · this project")
    ui.run(1)
    ui.run(2)
    expect(row(ui, "added: out/run.py")).to_be_visible()
    assert sorted(each.name for each in (ui.folder / "out").iterdir()) == ["a.csv", "b.csv"]
    ui.press("Always apply here: out/")
    ui.dialog.get_by_role("checkbox").check()
    ui.answer("Always apply")
    expect(ui.section("Grants")).to_contain_text("Write, code too · this project")
    wait_until((ui.folder / "out/run.py").exists, "the code to be applied")


def test_another_notebooks_change_leads_to_its_cell(lab, page, errors):
    first = opened(lab, page, "1", "open('a.csv', 'w').write('1')", "3")
    first.run(1)
    document = first.notebook.save()
    document.cells = [nbformat.v4.new_code_cell("2")]
    nbformat.write(document, first.folder / "other.ipynb")
    ui = SandboxUi.open(lab, page, f"{first.folder.name}/other.ipynb")
    ui.expect_badge("1 pending change")
    ui.open_panel()
    ui.press("test.ipynb [1]", row(ui, "added: a.csv"))
    expect(ui.front.locator(".jp-CodeCell.jp-mod-active")).to_contain_text("open('a.csv'")


def test_paths_and_diffs_stay_text(lab, page, errors):
    markup = "<img src=x onerror=window.ran=1>"
    name = f"{markup}/\u202evsc.txt"
    ui = opened(lab, page, f"import os; os.mkdir({markup!r}); open({name!a}, 'w').write({name!a})")
    ui.run(0)
    shown = f"{markup}/\\u{{202e}}vsc.txt"
    ui.press(f"Show the diff: {shown}")
    expect(ui.dialog.locator("[data-line=added]")).to_have_text(f"+{shown}")
    expect(ui.dialog.locator("img")).to_have_count(0)
    ui.answer("Close")
    ui.press("Discard all")
    expect(ui.dialog).to_contain_text(shown)
    expect(page.locator(".cw-Changes img, .jp-Dialog img")).to_have_count(0)
    assert "\u202e" not in ui.section("Changes").inner_text() and not page.evaluate("window.ran")


@pytest.mark.parametrize("count", [600, pytest.param(20_000, marks=pytest.mark.thorough)])
def test_many_changes_are_folded_and_shown_a_page_at_a_time(lab, page, errors, count):
    code = f"""import os
os.mkdir('flat')
for n in range({count // 2}):
    os.makedirs(f'runs/{{n // 10}}', exist_ok=True)
    open(f'runs/{{n // 10}}/{{n}}.bin', 'w').close(); open(f'flat/{{n}}.bin', 'w').close()"""
    ui = opened(lab, page, code)
    ui.run(0)
    ui.expect_badge(f"{count:,} pending changes")
    changes = ui.section("Changes")
    for folder in ("flat", "runs"):
        ui.press(f"{folder}/, {count // 2:,} changes")
    expect(changes.locator(".cw-Change")).to_have_count(20)
    expect(changes.locator(".cw-Folder")).to_have_count(23)
    ui.screenshot(f"many-{count}")
    ui.press(f"Show more ({count // 2 - 20:,} left)", changes)
    expect(changes.locator(".cw-Change")).to_have_count(100)
    ui.press("Discard all")
    ui.answer("Discard", saying=f"and {count - 100:,} more")
    expect(changes).to_contain_text("None pending")


def test_only_the_card_of_the_version_on_disk_says_saved(lab, page, errors):
    ui = opened(lab, page, *(f"open('model.pkl', 'w').write('{n}')" for n in range(3)))
    cards = ui.card("model.pkl")

    def expect_saved(index):
        expect(cards.nth(index)).to_contain_text("Saved as")
        expect(cards.filter(has_text="Saved as")).to_have_count(1)
        assert (ui.folder / "model.pkl").read_text() == str(index)

    for index in range(3):
        ui.run(index)
    expect(row(ui, "added: model.pkl")).to_contain_text("[3]")
    ui.press("Apply: model.pkl")
    expect_saved(2)
    for index in (0, 1):
        ui.press("Save beside notebook: model.pkl", cards.nth(index))
        ui.answer("Save anyway")
        ui.answer("Overwrite")
        expect_saved(index)
