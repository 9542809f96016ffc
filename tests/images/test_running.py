"""Sandboxes whose root is an image."""

import json
import tarfile

import pytest

from cellwall import Sandbox, SandboxError
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.home import Home
from support.images import Layout, entry, folder_entry, layer, link, said
from support.kernels import cellwall, cellwall_json, wait_until
from support.projects import pending, write
from support.served import served


def test_an_images_environment_user_folder_owners_modes_and_links_hold(create, alpine, tmp_path):
    files = layer(
        folder_entry("srv", uid=1000, gid=50, mode=0o2775, mtime=1234567890),
        entry("srv/secret", "s", mode=0o600),
        entry("srv/other", "o", uid=70000, gid=3, mode=0o4755),
        entry("srv/same", "srv/other", tarfile.LNKTYPE),
        link("srv/link", "/srv/other"),
        *(entry(f"srv/many/{n:030}") for n in range(500)),
        entry("tmp/kept", "k"),
        entry("workspace/own", "w"),
        entry("bin/.wh.vi"),
    )
    config = {"User": "app", "WorkingDir": "/srv", "Env": ["MODE=a b", "PYTHONHOME=/none"]}
    image = Layout(tmp_path / "image", files, base=alpine.path, **config)
    sandbox = create(image=image.reference, env={"GIVEN": "1"})
    assert said(sandbox, "id; pwd; echo $MODE $GIVEN $HOME").splitlines() == [
        "uid=1000(app) gid=1000(app) groups=1000(app),50(staff)",
        "/srv",
        "a b 1 /home/app",
    ]
    assert said(sandbox, "stat -c '%u:%g %a %h' secret other; stat -c '%u:%g %a %Y' .").splitlines() == [
        *("0:0 600 1", "70000:3 4755 2", "1000:50 2775 1234567890")
    ]
    assert said(sandbox, "cat link /tmp/kept /workspace/own; ls many | wc -l; test ! -e /bin/vi") == "okw500"
    assert "denied" in sandbox.commands.run("cat secret").stderr
    assert said(sandbox, "cat secret >/dev/stdout; echo $GIVEN $HOME", user="root") == "s1 /root"
    with pytest.raises(SandboxError, match="denied"):
        sandbox.files.read("secret")
    assert sandbox.files.as_user("root").read("secret") == "s"
    cell = (
        "import os, pandas; os.getuid(), os.getcwd(), os.environ['MODE'], os.popen('busybox id -un').read()"
    )
    assert sandbox.run_code(cell).text == repr((1000, "/srv", "a b", "app\n"))
    root = sandbox.get_info().root
    assert (root.digest, root.user, root.python) == (
        image.digest,
        "app",
        "own",
    ) and "no Python" in root.python_note
    with pytest.raises(SandboxError, match="no such user"):
        sandbox.commands.run("true", user="ada")
    with pytest.raises(SandboxError, match="no user 'ada'"):
        create(image=image.reference, user="ada")


def test_an_image_with_no_shell_still_serves_commands_files_and_cells(create, tmp_path):
    sandbox = create(
        image=Layout(tmp_path / "image", layer(entry("data", "1"), link("run", "/var/run"))).reference
    )
    sandbox.files.write("/more/data", "2")
    assert said(sandbox, "echo $(</data) $(</more/data)") == "1 2"
    assert sandbox.run_code("import ssl, sqlite3; open('/more/data').read()").text == "'2'"


def test_an_old_python_stays_the_commands_own(create, alpine, tmp_path):
    old = entry("usr/bin/python3", "#!/bin/sh\necho version 3 6 15; exit 1", mode=0o755)
    sandbox = create(image=Layout(tmp_path / "image", layer(old), base=alpine.path).reference)
    assert "has Python 3.6.15" in sandbox.get_info().root.python_note
    assert sandbox.run_code("!python3").logs.stdout == ["version 3 6 15\r\n"]


def test_checkpoints_sleep_forks_and_undo_hold_the_whole_root(own_home, create, alpine):
    sandbox = create(image=alpine.reference, steps=5, disk="20MiB")
    said(sandbox, "mkdir /testbed; echo 1 >/testbed/n; chown app /testbed/n; rm /bin/vi")
    server = sandbox.commands.run("while read x; do echo $x >>/tmp/heard; done", user="app", background=True)
    look = "cat /testbed/n; stat -c %U /testbed/n; ls /bin/vi 2>/dev/null; pgrep -c -f 'read [x]' || ps | grep -c 'read [x]'"
    before, checkpoint = said(sandbox, look), sandbox.checkpoint()
    assert before.split() == ["1", "app", "1"]
    with sandbox.fork()[0] as fork:
        assert said(fork, look) == before
        said(fork, "rm -r /testbed /etc")
    said(sandbox, f"rm -r /testbed; kill {server.pid}")
    sandbox.undo()
    sandbox.pause()
    assert said(sandbox, look) == before
    assert "No space" in sandbox.commands.run("dd if=/dev/zero of=/big bs=1M count=40").stderr
    # A sandbox from a checkpoint needs no setting, and its next interpreter has the same root.
    later = create(checkpoint)
    assert said(later, look) == before
    assert later.run_code("import os; os._exit(1)").error.code == "sandbox_died"
    assert said(later, "ls /bin/vi") and said(create(image=alpine.reference), "ls /testbed || ls /bin/vi")
    assert Checkpoints(own_home).find(None, checkpoint.id).origin.root == alpine.digest
    started = cellwall("log", "--event=started", "--json", f"--sandbox={sandbox.sandbox_id}").stdout
    assert json.loads(started)[0]["root"] == alpine.digest
    bill = json.loads(cellwall("sbom", "--sandbox", sandbox.sandbox_id).stdout)
    assert bill["metadata"]["component"]["version"] == alpine.digest


def test_without_an_interpreter_commands_outlive_any_kill_and_a_cell_says_why(create, alpine):
    sandbox = create(image=alpine.reference, python="none")
    said(sandbox, "touch /kept; test ! -e /workspace -a ! -e /opt -a $PWD = /")
    sandbox.commands.run("kill -9 -1; kill -9 1")
    sandbox.pause()
    assert sandbox.files.exists("/kept") and said(sandbox, "id -un") == "root"
    assert "runs only commands" in sandbox.run_code("1").error.value


def test_a_cells_root_and_a_commands_root_have_power_over_each_others_processes(create, alpine):
    sandbox = create(image=alpine.reference)
    sleeper = sandbox.commands.run("sleep 100", user="app", background=True)
    sandbox.run_code(f"import os; os.kill({sleeper.pid}, 9)").raise_for_error()
    assert sleeper.wait().exit_code == -9
    sandbox.commands.run("pkill -f 'pytho[n]'")
    assert sandbox.run_code("os.getuid()").text == "0"


@pytest.mark.parametrize("user", ["root", "app"])
def test_a_notebooks_kernel_has_its_files_grants_and_steps(kernels, folder, alpine, user):
    write(folder, {"data.csv": "1\n", ".env": "KEY=1"})
    kernel = kernels.start(image=alpine.reference, user=user, writable=["out/**"], steps=5)
    assert kernel.value("import os; os.getcwd(), open('data.csv').read()") == (str(folder), "1\n")
    kernel.ok("!mkdir out && cp data.csv out/ && echo 2 >>data.csv && echo 3 >~/note")
    assert (folder / "out/data.csv").read_text() == (folder / "data.csv").read_text() == "1\n"
    assert "data.csv" in pending(folder)
    kernel.ok("x = 1; os.remove(os.path.expanduser('~/note')); open('/tmp/new', 'w').close()")
    kernel.ok("%undo")
    looked = "'x' in dir(), [os.path.exists(os.path.expanduser(each)) for each in ('~/note', '/tmp/new')]"
    assert kernel.value(looked) == (False, [True, False])
    assert alpine.digest[:19] in kernel.ok("%sandbox").shown


@pytest.mark.parametrize("has_image", [False, True])
def test_a_command_can_have_a_terminal_and_resize_it(create, alpine, has_image):
    sandbox, heard = create(**{"image": alpine.reference} if has_image else {"preload": []}), []
    done = sandbox.commands.run("test -t 0 && stty size; echo e >&2; cat >/dev/null; exit 3", pty=(30, 100))
    assert (done.stdout, done.stderr, done.exit_code) == ("30 100\r\ne\r\n", "", 3)
    script = "trap 'stty size' WINCH; echo ready; while :; do sleep 0.05; done"
    running = sandbox.commands.run(script, pty=True, background=True, on_stdout=heard.append)
    wait_until(lambda: "ready" in "".join(heard))
    sandbox.pause()
    running.resize(50, 132)
    wait_until(lambda: "50 132" in "".join(heard))
    running.send_stdin("\x03")
    assert running.wait(30).exit_code in (-2, 130)
    with pytest.raises(SandboxError, match="no terminal"):
        sandbox.commands.run("sleep 9", background=True).resize(1, 1)
    if not has_image:
        with pytest.raises(SandboxError, match="only the user 'sandbox'"):
            sandbox.commands.run("true", user="root")


def test_a_remote_caller_picks_among_the_offered_images(alpine, tmp_path):
    tenants = {"some": {"images": {"small": alpine.reference}}, "any": {"remote_settings": ["image"]}}
    with served(tmp_path, **tenants) as server:
        sandbox = Sandbox.create(image="small", python="none", **server.of("some"))
        sandbox.files.as_user("app").write("/tmp/a", "1")
        assert said(sandbox, "stat -c %U /tmp/a; stty size", user="app", pty=True) == "app\r\n24 80"
        sandbox.commands.run("cat", pty=True, background=True).resize(5, 5)
        assert sandbox.fork()[0].get_info().root.digest == alpine.digest
        for closed in ({"image": alpine.reference}, {"dockerfile": str(tmp_path)}):
            with pytest.raises(SandboxError, match=r"It offers: small|may not set dockerfile"):
                Sandbox.create(**closed, **server.of("some"))
        assert Sandbox.create(image=alpine.reference, python="none", **server.of("any")).get_info().root


def test_clean_up_keeps_what_a_name_or_a_checkpoint_needs(empty_home, alpine, environment, create, tmp_path):
    other = Layout(tmp_path / "other", layer(entry("other")), base=alpine.path)
    for name, image in (("one", alpine), ("two", other)):
        assert cellwall("images", "pull", image.reference, "--name", name).stdout.strip() == image.digest
    sandbox = create(image="two", python=environment.python)
    checkpoint = sandbox.checkpoint("kept")
    sandbox.kill()
    cellwall("images", "delete", other.digest[:20])
    assert {each["name"] for each in cellwall_json("images")} == {
        "docker.io/library/one:latest",
        alpine.reference,
    }
    (sandbox := create(checkpoint)).files.read("/other")
    sandbox.kill()
    for each in Checkpoints(Home.current()).scan()[0]:
        cellwall("checkpoints", "delete", each.id)
    cellwall("gc")
    own, shared = (empty_home.objects / other.layers[n]["digest"][7:] for n in (-1, 0))
    assert (own.exists(), shared.exists(), list(empty_home.disks.iterdir())) == (False, True, [])
