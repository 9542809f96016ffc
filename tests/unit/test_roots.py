"""Layers, layouts and archives. A hostile one is refused by name, and never touches the host."""

import gzip
import hashlib
import json
import tarfile

import pytest
import zstandard

from cellwall import SandboxError
from cellwall.model.progress import silent
from cellwall.model.roots import reference
from cellwall.model.settings import Settings
from cellwall.roots.disk import Bounds, Disk
from cellwall.roots.getting import get_root
from cellwall.roots.tree import find, walk
from cellwall.store.home import Home
from cellwall_guest.protocol.users import find_user
from support.images import Layout, config_of, entry, folder_entry, layer, link, sha256

ROOMY = Bounds(1 << 30, 1000)


@pytest.fixture
def merge(tmp_path):
    with open(tmp_path / "disk", "w+b") as file:

        def merged(*layers, bounds=ROOMY):
            disk = Disk(file, bounds)
            for each in layers:
                (tmp_path / "layer").write_bytes(each)
                disk.add(tmp_path / "layer")
            return disk

        yield merged


def files_of(disk):
    return {path: disk.text(path) for path, node in walk(disk.top) if node.is_file}


def test_whiteouts_remove_only_what_lower_layers_hold(merge):
    lower = layer(*(entry(each, "old") for each in ("a/x", "a/deep/y", "b/x", "b/y", "c/x", "d")))
    upper = layer(
        *(entry("a/deep/early", "new"), entry("a/.wh..wh..opq"), entry("a/late", "new")),
        *(entry("b/.wh.x"), entry("c", "new"), entry("d", "new"), entry(".wh.d"), entry("e/.wh.none")),
    )
    wanted = {"/a/deep/early": "new", "/a/late": "new", "/b/y": "old", "/c": "new", "/d": "new"}
    assert files_of(merge(lower, upper)) == wanted


def test_a_link_leads_where_it_would_inside_the_image(merge, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    links = layer(link("out", str(outside)), link("up", "../../.."), link("bin", "usr/bin"))
    disk = merge(links, layer(entry("out/a", "1"), entry("up/b", "2"), entry("bin/c", "3"), entry("/d", "4")))
    assert files_of(disk) == {f"{outside}/a": "1", "/b": "2", "/usr/bin/c": "3", "/d": "4"}
    assert list(outside.iterdir()) == []


def test_hard_links_share_a_file_until_a_layer_replaces_one(merge):
    first = layer(entry("a", "1"), entry("b", "a", tarfile.LNKTYPE), entry("c", "./a", tarfile.LNKTYPE))
    disk = merge(first, layer(entry("a", "2")))
    assert files_of(disk) == {"/a": "2", "/b": "1", "/c": "1"} and find(disk.top, "b") is find(disk.top, "c")


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstandard.compress])
def test_a_layer_may_be_compressed_and_have_any_names(merge, pack):
    name = "é\udcff " + "n" * 200
    assert files_of(merge(pack(layer(entry(name, "x" * 3_000_000))))) == {f"/{name}": "x" * 3_000_000}


def claiming(size, kind=tarfile.REGTYPE):
    return entry("big", kind=kind, size=size)[0].tobuf()


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (layer(entry("../escape")), "'../escape' is refused: it leads out"),
        (layer(entry("a/../../escape")), "leads out"),
        (layer(entry("x", "../etc/passwd", tarfile.LNKTYPE)), "leads out"),
        (layer(entry("x", "/etc/passwd", tarfile.LNKTYPE)), "hard link to no file"),
        (layer(folder_entry("d"), entry("d/x", "d", tarfile.LNKTYPE)), "hard link to no file"),
        (layer(link("a", "b"), link("b", "a"), entry("a/x")), "circle"),
        (layer(entry("f"), entry("f/x")), "beneath a file"),
        (layer(entry("n" * 300)), "no file can have"),
        (layer(entry("d/" * 600 + "x")), "folders deep"),
        (layer(link(".", "/")), "root must be a folder"),
        (layer(*map(entry, map(str, range(1001)))), "max_image_files"),
        (claiming(1 << 40), "max_image_size"),
        (claiming(1 << 32, tarfile.XHDTYPE), "header of over"),
        (layer(entry("x", "x" * 5000))[:3000], "not a whole tar"),
        (gzip.compress(layer(entry("x", "x" * 5000)))[:60], "not a whole tar"),
        (b"no tar" * 200, "not a whole tar"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_hostile_layer_is_refused_with_its_cause(merge, data, said):
    with pytest.raises(ValueError, match=said):
        merge(data)


def test_the_same_layers_always_give_the_same_disk(merge, tmp_path):
    """A checkpoint holds positions on it, and a cluster's node makes its own copy."""
    many = (entry(f"many/{n:040}", str(n), uid=n, mtime=n) for n in range(300))
    merge(layer(folder_entry("d", mode=0o1777), link("l", "d"), *many), layer(entry(".wh.l"))).finish((7, 0))
    assert hashlib.sha256((tmp_path / "disk").read_bytes()).hexdigest()[:16] == "60928e6fc8d61ede"


@pytest.fixture
def get(tmp_path, policy):
    home = Home(tmp_path / "state")
    return lambda typed: get_root(home, reference(typed), Settings.check({}).policy, silent)


def test_layers_are_stored_once_and_an_edited_layout_is_read_again(get, tmp_path):
    shared, image = layer(entry("base")), tmp_path / "my image"
    first = get(Layout(image, shared, layer(entry("one")), Env=["A=b=c"], User="app").reference)
    assert (first.config.env, first.config.user) == ({"A": "b=c"}, "app")
    digest = Layout(image, shared, layer(entry("two"))).digest
    assert (
        (second := get(f"oci:{image}:latest")).digest
        == get(image).digest
        == get(digest[:20]).digest
        == digest
    )
    assert (first.folder / first.layers[0]).samefile(second.folder / second.layers[0])


@pytest.mark.parametrize("part", ["layer", "config", "manifest"])
def test_every_blob_is_verified(get, tmp_path, part):
    image = Layout(tmp_path / "image", layer(entry("a")))
    digest = {"layer": image.layers[0]["digest"], "config": image.config["digest"], "manifest": image.digest}[
        part
    ]
    image.blob(digest).write_bytes(image.blob(digest).read_bytes() + b" ")
    with pytest.raises(SandboxError, match="does not match its digest"):
        get(image.reference)
    assert list((tmp_path / "state/roots").iterdir()) == []


def test_a_layout_is_refused_for_its_size_its_platform_or_a_link_out(get, tmp_path, policy):
    image = Layout(tmp_path / "image", layer(entry("a")))
    for change, said in (
        (lambda: image.blob(image.layers[0]["digest"]).rename(tmp_path / "moved"), "No such file"),
        (lambda: image.blob(image.layers[0]["digest"]).symlink_to(tmp_path / "moved"), "leads out"),
        (lambda: image.write(config_of([]) | {"architecture": "s390x"}), "linux/s390x"),
        (lambda: policy(max_image_size=10), "max_image_size"),
        (lambda: (image.path / "index.json").write_text('{"manifests": [1]}'), "malformed"),
    ):
        change()
        with pytest.raises(SandboxError, match=said):
            get(image.reference)


def saved(path, data, named=None, pack=bytes):
    config = json.dumps(config_of([sha256(named or data)])).encode()
    listed = [{"Config": f"{sha256(config)[7:]}.json", "RepoTags": ["app:1"], "Layers": ["0/layer.tar"]}]
    files = {"manifest.json": json.dumps(listed), listed[0]["Config"]: config, "0/layer.tar": data}
    path.write_bytes(pack(layer(*(entry(*each) for each in files.items()))))
    return sha256(config)


def test_a_saved_archive_is_verified_and_may_be_compressed(get, tmp_path):
    data, path = layer(entry("a")), tmp_path / "saved.tar"
    saved(path, data + b"x", named=data)
    with pytest.raises(SandboxError, match="does not match its digest"):
        get(path)
    digest = saved(path, gzip.compress(data), named=data, pack=gzip.compress)
    assert get(f"docker-archive:{path}").digest == get(f"docker-archive:{path}:app:1").digest == digest
    with pytest.raises(SandboxError, match="Its names are 'app:1'"):
        get(f"docker-archive:{path}:other")
    path.write_bytes(data)
    with pytest.raises(SandboxError, match="docker save"):
        get(path)


def test_references_are_filled_in_as_docker_does():
    assert reference(" debian ") == reference("docker://index.docker.io/library/debian:latest")
    assert reference("user/app:1") == "docker.io/user/app:1"
    assert reference("localhost:5000/app") == "localhost:5000/app:latest"
    assert reference(f"ghcr.io/a/b:1@{sha256(b'')}") == f"ghcr.io/a/b@{sha256(b'')}"


@pytest.mark.parametrize(
    ("profile", "said"),
    [
        ({"image": "Debian 12"}, "is not an image such as"),
        ({"image": "--help"}, "is not an image such as"),
        ({"image": "debian", "backend": "microvm"}, "microvm backend cannot run an OCI image"),
        ({"image": "debian", "dockerfile": "."}, "`image` is set too"),
        ({"image": "debian", "tools": ["git"]}, "would not fit the image"),
        ({"image": "debian", "python": "project"}, "without an `image`"),
        ({"user": "root"}, "only a sandbox with an `image`"),
        ({"python": "none"}, "with an `image`"),
        ({"dockerfile": {"file": "x"}}, "'file' is none of"),
    ],
)
def test_settings_that_do_not_fit_are_refused_by_name(profile, said):
    with pytest.raises(SandboxError, match=said):
        Settings.check(profile)


def test_a_registry_that_the_policy_forbids_is_never_asked(get, policy):
    policy(forbid=["network:registry.invalid"])
    with pytest.raises(SandboxError, match="the policy forbids"):
        get("registry.invalid/app")


def test_users_are_found_by_name_or_number():
    tables = "bad line\napp:x:1000:100::/srv:/bin/sh\n", "users:x:100:\nvideo:x:44:other,app\n"
    assert vars(find_user("app", *tables)) == vars(find_user("1000", *tables))
    assert (find_user("app", *tables).groups, find_user("app:video", *tables).groups) == ([100, 44], [44])
    assert [(each.uid, each.home) for each in (find_user("", "", ""), find_user("7", *tables))] == [
        (0, "/root"),
        (7, "/"),
    ]
    with pytest.raises(LookupError, match="no user 'ada'"):
        find_user("ada", *tables)
