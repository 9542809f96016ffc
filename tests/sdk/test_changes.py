"""A sandbox's pending changes, through the SDK."""

import asyncio
from pathlib import Path

import pytest

from cellwall import Applied, AsyncSandbox, Sandbox
from support.served import served

EDITS = """
import os
open('rows.csv', 'a').write('b\\n')
os.remove('old.csv')
os.mkdir('done'); os.rename('inbox.csv', 'done/inbox.csv')
open('new.csv', 'w').write('n\\n')
"""


def tree(folder):
    return {str(each.relative_to(folder)): each.read_text() for each in folder.rglob("*") if each.is_file()}


def paths(sandbox):
    return [each.path for each in sandbox.changes()]


@pytest.fixture
def shared(folder):
    for name, text in {"rows.csv": "a\n", "old.csv": "o\n", "inbox.csv": "i\n"}.items():
        (folder / name).write_text(text)
    with Sandbox.create(preload=[], share="folder") as created:
        yield created


def test_changes_are_listed_and_compared_and_reach_the_host_only_when_applied(shared, folder):
    before = tree(folder)
    shared.run_code(EDITS).raise_for_error()
    changes = shared.changes()
    assert [(each.kind, each.path, each.renamed_from, each.cell) for each in changes] == [
        ("renamed", "done/inbox.csv", "inbox.csv", 1),
        ("added", "new.csv", None, 1),
        ("deleted", "old.csv", None, 1),
        ("modified", "rows.csv", None, 1),
    ]
    assert " a\n+b\n" in changes.diff() and "+b" not in changes.diff(Path("new.csv"))
    assert tree(folder) == before and shared.get_info().project == str(folder)
    assert changes.apply() == Applied([each.path for each in changes], {})
    assert tree(folder) == {"rows.csv": "a\nb\n", "done/inbox.csv": "i\n", "new.csv": "n\n"}
    assert shared.changes() == []


def test_some_are_applied_and_the_rest_discarded_from_one_list(shared, folder):
    before = tree(folder)
    shared.run_code(EDITS).raise_for_error()
    changes = shared.changes()
    assert changes.apply(each for each in changes if each.kind == "added").applied == ["new.csv"]
    assert changes.discard() == ["done/inbox.csv", "old.csv", "rows.csv"]
    assert tree(folder) == before | {"new.csv": "n\n"} and shared.changes() == []
    assert shared.commands.run("cat rows.csv old.csv inbox.csv; ls -d */").stdout == "a\no\ni\n"


def test_code_is_applied_only_when_asked_for(shared, folder):
    for name in ("a.py", "b.py", "c.csv"):
        shared.files.write(name, "x")
    changes = shared.changes()
    outcome = changes.apply()
    assert (outcome.applied, list(outcome.waiting)) == (["c.csv"], ["a.py", "b.py"])
    assert changes[0].active == "code" and not (folder / "a.py").exists()
    assert changes.apply("a.py").applied == ["a.py"] and not (folder / "b.py").exists()
    assert changes.apply(all=True).applied == ["b.py"] and (folder / "b.py").read_text() == "x"


def test_a_conflict_is_settled_only_by_its_own_path_and_only_once_it_was_listed(shared, folder, refused):
    shared.files.write("rows.csv", "the sandbox's\n")
    earlier = shared.changes()
    (folder / "rows.csv").write_text("mine, and longer\n")
    with refused("invalid_argument", "has changed since"):
        earlier.apply("rows.csv")
    (conflict,) = changes = shared.changes()
    assert conflict.conflict and list(changes.apply(all=True).waiting) == ["rows.csv"]
    assert (folder / "rows.csv").read_text() == "mine, and longer\n"
    assert changes.apply(conflict).applied == ["rows.csv"]
    assert (folder / "rows.csv").read_text() == "the sandbox's\n"


def test_a_change_made_after_the_listing_is_neither_applied_nor_discarded(shared, folder, refused):
    shared.run_code("open('seen.csv', 'w').write('1'); open('twice.csv', 'w').write('1')")
    changes, before = shared.changes(), tree(folder)
    shared.run_code("open('unseen.csv', 'w').write('2')")
    with refused("invalid_argument", "'unseen.csv' has changed since"):
        changes.apply()
    shared.run_code("open('twice.csv', 'w').write('2')")
    with refused("invalid_argument", "'twice.csv' has changed since"):
        changes.discard()
    assert changes.discard(["seen.csv", "unseen.csv"]) == ["seen.csv"]
    assert paths(shared) == ["twice.csv", "unseen.csv"] and tree(folder) == before


def test_no_paths_means_nothing_and_a_bad_one_is_refused(shared, refused):
    shared.files.write("new.csv", "n")
    changes = shared.changes()
    assert (changes.apply([]), changes.discard([]), changes.diff([])) == (Applied([], {}), [], "")
    for bad, code in (("../x", "invalid_argument"), (3, "invalid_argument"), ("absent", "file_not_found")):
        with refused(code):
            changes.apply(bad)
    assert paths(shared) == ["new.csv"]


def test_the_async_form_has_the_same(folder):
    async def main():
        async with await AsyncSandbox.create(preload=[]) as sandbox:
            await sandbox.commands.run("echo 1 > a.csv; echo 2 > b.csv")
            changes = await sandbox.changes()
            assert "+1" in await changes.diff()
            assert (await changes.apply(changes[0])).applied == ["a.csv"]
            assert await changes.discard() == ["b.csv"]

    asyncio.run(main())
    assert tree(folder) == {"a.csv": "1\n"}


@pytest.mark.remote
def test_a_remote_caller_lists_and_discards_but_applies_nothing(sandbox, where, refused):
    names = ["a b&c.csv", "d/é.csv"]
    for name in names:
        sandbox.files.write(name, "1\n")
    changes, project = sandbox.changes(), Path(sandbox.get_info().project)
    assert [each.path for each in changes] == names and changes.discard("d") == names[1:]
    if where is None:  # The control.
        assert changes.apply().applied == names[:1]
    else:
        for chosen in (None, names[0]):
            with refused("not_allowed", "may not apply changes"):
                changes.apply(chosen, all=True)
    assert (project / names[0]).exists() == (where is None)


def test_a_tenant_that_may_write_reaches_only_its_own_folder(tmp_path, refused):
    # With a marker above them, the tenants' folders lie in one project.
    (tmp_path / "pyproject.toml").write_text("")
    with served(tmp_path, ada={"remote_grants": "write"}) as server:
        sandbox = Sandbox.create(preload=[], **server.of("ada"))
        sandbox.files.write("a.csv", "1\n")
        (change,) = changes = sandbox.changes()
        assert "+1" in changes.diff() and "+1" in changes.diff([change, change.path])
        for method in (changes.diff, changes.apply):
            with refused("not_allowed", "outside the server's root"):
                method(".")
        assert changes.apply().applied == [change.path]
        (written,) = tmp_path.glob("state/served-tenants/ada-*/folder/a.csv")
        assert written.read_text() == "1\n"
