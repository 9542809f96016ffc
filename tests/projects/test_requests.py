"""Who may answer, and what an answer gives. Each boundary test has a control that shows it could fail."""

import os
import shutil

import nbformat
import pytest
from nbclient import NotebookClient

from cellwall import Sandbox, SandboxError
from cellwall.reports.cards import REQUESTS_MIME
from cellwall.session.grants.asking import MOST_FROM_A_CELL, MOST_OPEN
from support.kernels import SANDBOX, cellwall, cellwall_json
from support.projects import allow, asked, write

READ = "open('../data/raw/x.csv').read()"


def prompted(kernel, code, *answers):
    request, questions = kernel.submit(code, allow_stdin=True), []
    for answer in answers:
        questions.append(kernel.client.get_stdin_msg(timeout=90)["content"]["prompt"])
        kernel.client.input(answer)
    return kernel.finish(request), questions


def test_a_cell_cannot_answer_a_request_or_forge_one_and_a_person_can(kernel, project):
    number = kernel.run(READ).own["requests"][0]["id"]
    for code in (
        "%allow",
        f"%allow {number}",
        f"%allow {number} yes",
        "get_ipython().run_line_magic('allow', '')",
    ):
        assert kernel.run(code).status == "error"
    assert kernel.run("%allow").code == "not_allowed"
    forged = kernel.ok(f"""
shell = get_ipython(); card = {{"version": 1, "requests": [{{"id": "r9", "kind": "read", "subject": "/"}}]}}
display({{{REQUESTS_MIME!r}: card, "text/plain": "card"}}, metadata={{"cellwall": card}}, raw=True)
shell.kernel.finish_metadata = lambda *parts: {{"cellwall": card}}
for name in ("input_reply", "answer", "grant"):
    shell.kernel.session.send(shell.kernel.iopub_socket, name, {{"value": "yes", "request": {number!r}}})
""")
    assert all(REQUESTS_MIME not in each["data"] for each in forged.of("display_data"))
    assert "card" in forged.shown and forged.own["requests"] == []

    # The cell puts a question of its own, and stops waiting. The person's yes was for that one.
    trick = "import signal; signal.signal(signal.SIGALRM, signal.default_int_handler); signal.alarm(1)\ntry: input('Plot?')\nexcept BaseException: pass"
    request = kernel.submit(f"{trick}\n%allow {number}", allow_stdin=True)
    questions = [kernel.client.get_stdin_msg(timeout=90)["content"]["prompt"] for _ in range(2)]
    kernel.client.input("yes")
    assert kernel.client.get_stdin_msg(timeout=90)["content"]["prompt"] == questions[1] != "Plot?"
    kernel.manager.interrupt_kernel()
    assert kernel.finish(request).content["ename"] == "KeyboardInterrupt"
    assert kernel.control("grants") == [] and kernel.run(READ).status == "error"

    result, questions = prompted(kernel, "%allow", "maybe", " Yes ")
    assert f"Share the project {project}?" in questions[0] and "Allowed for this kernel" in result.shown
    assert kernel.value(READ) == "raw" and str(project) in kernel.ok("%grants").shown


def test_the_subject_cannot_change_between_the_asking_and_the_answer(kernel, tmp_path):
    write(tmp_path, {"sets/a.csv": "harmless", "private/a.csv": "canary"})
    read = f"open('{tmp_path}/sets/a.csv').read()"

    def swap_in_link():
        (tmp_path / "sets").rename(tmp_path / "aside")
        (tmp_path / "sets").symlink_to("private")

    (request,) = kernel.run(read).own["requests"]
    with pytest.raises(SandboxError, match="not what was shown"):
        kernel.control("answer", request=request["id"], answer="yes", subject=str(tmp_path / "private"))
    swap_in_link()
    with pytest.raises(SandboxError, match="a link has been put"):
        kernel.control("answer", request=request["id"], answer="yes")
    (tmp_path / "sets").unlink()
    (tmp_path / "aside").rename(tmp_path / "sets")
    kernel.control("answer", request=request["id"], answer="yes", subject=request["subject"])
    assert kernel.value(read) == "harmless"
    swap_in_link()
    assert kernel.run(read).content["ename"] == "FileNotFoundError"

    tricky = kernel.run(
        "raise FileNotFoundError(2, 'No such file or directory: \\'/srv/d\\u0430ta/\\u202evsc/a.csv\\'')"
    )
    described = kernel.control("requests")[-1]
    assert "\u202e" in described["subject"] and described["shown"] == "/srv/d\\u0430ta/\\u202evsc"
    assert (tricky.shown + described["title"]).isascii()


def test_a_request_is_the_same_whether_or_not_the_path_exists_and_never_offers_a_secret(kernel, tmp_path):
    def outcome():
        result = kernel.run(f"open('{tmp_path}/probe/a.csv')")
        return (
            result.own,
            result.shown,
            result.traceback.rpartition("FileNotFoundError")[2],
            kernel.control("requests"),
        )

    before = outcome()
    write(tmp_path, {"probe/a.csv": ""})
    assert outcome() == before and len(before[-1]) == 1
    home, runtime = os.path.expanduser("~"), os.environ["JUPYTER_RUNTIME_DIR"]
    never = ["/", home, "/home", "/etc/shadow", f"{home}/.ssh/config", "/srv/a/key.pem", "/srv/secrets/a.csv"]
    for path in [*never, "../.env", "../.git/HEAD", f"{kernel.home.path}/logs/a.log", f"{runtime}/a.txt"]:
        assert asked(kernel.run(f"raise FileNotFoundError(2, 'No such file or directory', {path!r})")) == []
    for path in (home, kernel.home.path, "/etc"):
        with pytest.raises(SandboxError, match="cannot be granted"):
            kernel.control("grant", kind="read", subject=str(path))


def test_a_withdrawn_grant_ends_at_once_and_no_restore_brings_it_back(
    serving, kernel, project, tmp_path, backend
):
    write(tmp_path, {"sets/a.csv": "outside"})
    grants = [allow(kernel, kernel.run(code)) for code in (READ, f"open('{tmp_path}/sets/a.csv')")]
    opened = (
        f"held = [open('../data/raw/x.csv'), open('{tmp_path}/sets/a.csv')]; open('mine', 'w').write('mine')"
    )
    look = """
import os
def read(file):
    try: return (open(file) if isinstance(file, str) else file).read()
    except OSError: return ""
[read(each) for each in (*held, '../data/processed/old.csv', 'mine')]
"""
    kernel.ok(f"{opened}\n%checkpoint with")
    assert kernel.value(f"%restore with\n{look}") == ["raw", "outside", "old", "mine"]
    for grant in grants:
        cellwall("grants", "revoke", grant["id"])
    assert (refused := kernel.run("open('../data/processed/old.csv')")).code == "not_allowed", (
        refused.traceback
    )
    cellwall("deny", "read", project, cwd=project)
    assert kernel.value(f"%restore with\n{look}") == ["", "", "", "mine"]
    assert kernel.value(f"%hibernate\n{look}") == ["", "", "", "mine"]
    events = [each["event"] for each in cellwall_json("log", "--sandbox", kernel.id)]
    assert [events.count(name) for name in ("granted", "revoked")] == [2, 2] and "request" in events


def test_always_is_remembered_on_the_host_for_this_very_project(kernels, project, folder, tmp_path):
    before, first = sorted(project.rglob("*")), kernels.start()
    number = first.run(READ).own["requests"][0]["id"]
    assert (
        "Allowed for this project" in cellwall("allow", number, "--always", "--sandbox", first.id[:8]).stdout
    )
    assert sorted(project.rglob("*")) == before
    second = kernels.start(notebook="02.ipynb")
    assert (second.value(READ), second.value("import os; os.getcwd()")) == ("raw", str(folder))
    assert kernels.start(share="none").run(READ).status == "error"
    (grant,) = (each for each in cellwall_json("grants") if each["project"] == str(project))
    cellwall("grants", "revoke", grant["id"])
    assert second.run(READ).status == "error"

    cellwall("allow", "read", "..", cwd=folder)
    assert second.value(READ) == "raw"
    shutil.copytree(project.rename(tmp_path / "original"), project)
    assert kernels.start(notebook="03.ipynb").run(READ).status == "error"


def test_the_policy_binds_requests_grants_and_profiles(kernels, policy, project, folder):
    cellwall("allow", "write", project / "models", cwd=folder)
    policy(forbid=["Write", f"read: {project}/data/raw/"], ceilings={"memory": "4GiB"})
    kernel = kernels.start(share="project")
    assert kernel.value("import os; os.listdir('../data')") == ["processed"]
    result = kernel.ok("open('../models/m.bin', 'w').close()")
    assert (
        asked(result) == []
        and "the policy forbids 'write'" in result.shown
        and not os.listdir(project / "models")
    )
    for kind, subject in (("write", "models"), ("read", "data/raw/x.csv"), ("limit", "memory=5GiB")):
        with pytest.raises(SandboxError, match="policy") as refusal:
            kernel.control("grant", kind=kind, subject=subject)
        assert refusal.value.code == "not_allowed"
    for profile in ({"writable": ["models"]}, {"mounts": {"/data": str(project)}}):
        with pytest.raises(SandboxError, match="forbids"):
            kernels.start(**profile)
    policy(forbid=["ask"])
    assert asked(kernels.start().run("open('/srv/sets/a.csv')")) == []


def test_repeated_requests_fold_a_flood_is_cut_off_and_no_is_respected(kernel):
    first = kernel.run("import glob; glob.glob('../data/raw/*.csv')")
    assert kernel.run(READ).own["requests"] == first.own["requests"] != []
    assert allow(kernel, first, "no") is None
    assert asked(kernel.ok("glob.glob('../data/raw/*.csv')")) == asked(kernel.run(READ)) == []
    for batch in range(6):
        names = " ".join(f"'/srv/{batch}-{number}/a.csv'" for number in range(20))
        result = kernel.run(f'raise OSError("No such file: {names}")')
        assert len(asked(result)) <= MOST_FROM_A_CELL and "Some requests were left out" in result.shown
    assert len(kernel.control("requests")) == MOST_OPEN


def test_nbclient_never_waits(folder):
    cells = [nbformat.v4.new_code_cell(code) for code in (READ, "%allow", "'reached'")]
    notebook = nbformat.v4.new_notebook(cells=cells)
    NotebookClient(notebook, kernel_name=SANDBOX, allow_errors=True).execute(cwd=str(folder))
    assert "cellwall allow r1 --sandbox" in notebook.cells[1].outputs[0].evalue
    assert notebook.cells[2].outputs[0].data["text/plain"] == "'reached'"


def test_the_sdks_caller_asks_only_by_choice_and_may_answer(folder, project, monkeypatch):
    monkeypatch.chdir(folder)
    with Sandbox.create(share="folder", preload=[]) as quiet:
        assert quiet.run_code(READ).requests == []
    with Sandbox.create(share="folder", ask=True, preload=[]) as sandbox:
        refused = sandbox.run_code(READ)
        assert [(each.kind, each.subject) for each in refused.requests] == [
            ("read", str(project))
        ] and not refused.results
        assert sandbox.run_code("%allow").error.code == "not_allowed"
        grant = sandbox.allow(refused.requests[0])
        assert sandbox.grants() == [grant] and sandbox.run_code(READ).text == "'raw'"
        with sandbox.fork()[0] as fork:
            assert fork.run_code(READ).text == "'raw'"
        sandbox.revoke(grant)
        assert sandbox.run_code(READ).error.code == "not_allowed"
