"""Dockerfiles that need no network."""

import gzip
import os
import tarfile

import pytest

from cellwall import SandboxError
from support.images import entry, layer, said
from support.kernels import cellwall
from support.projects import write

DOCKERFILE = """\
ARG BASE=none
FROM $BASE AS tools
RUN mkdir -p /out/deep && echo built >/out/deep/tool && ln /out/deep/tool /out/same && chown app:staff /out/same
FROM $BASE AS unused
RUN exit 1
FROM $BASE
ARG WHO=world
ENV GREETING="hello $WHO" PATH=/app/bin:$PATH
WORKDIR /app
COPY --from=tools /out /opt/out
COPY --chown=app --chmod=750 *.txt src ./
ADD pack.tgz /unpacked
COPY <<NOTE note
$GREETING \\$WHO
NOTE
RUN <<SCRIPT
#!/bin/sh -e
rm -r /home/app /bin/vi; mkdir /home/app; cat /proc/sys/kernel/random/uuid >nonce || date +%N$RANDOM >nonce
sleep 1000 &
SCRIPT
SHELL ["/bin/sh", "-c", "echo $0 >/tmp/given"]
RUN anything
USER app
RUN ["sh", "-c", "echo $WHO $(id -un) $PWD >/tmp/who"]
"""


@pytest.fixture(scope="module")
def base(alpine):
    cellwall("images", "pull", alpine.reference, "--name", name := f"base-{os.urandom(4).hex()}")
    return name


def test_stages_copies_heredocs_and_users_build_as_in_docker_and_each_step_is_cached(
    create, folder, base, capfd
):
    write(
        folder,
        {"Dockerfile": DOCKERFILE, "a.txt": "a", "no.txt": "", "src/m/b.py": "b", ".dockerignore": "no*"},
    )
    (folder / "src/link").symlink_to("/etc/hostname")
    (folder / "pack.tgz").write_bytes(
        gzip.compress(layer(entry("d/c", "c"), entry("e", "d/c", tarfile.LNKTYPE)))
    )
    order = {"path": "Dockerfile", "args": {"BASE": base}}
    sandbox = create(dockerfile=order, python="none")
    assert said(
        sandbox, "id -un; pwd; echo $GREETING $WHO; echo $PATH | cut -d: -f1; cat note /tmp/who /tmp/given"
    ).splitlines() == [
        *("app", "/app", "hello world", "/app/bin", "hello world $WHO", "world app /app", "anything")
    ]
    assert said(sandbox, "ls; readlink link; cat /unpacked/e").split() == [
        "a.txt",
        "link",
        "m",
        "nonce",
        "note",
        "/etc/hostname",
        "c",
    ]
    assert said(
        sandbox, "stat -c '%U:%G %a' a.txt /opt/out/deep/tool /home/app; test ! -e /bin/vi"
    ).splitlines() == [*("app:app 750", "app:staff 644", "root:root 755")]
    nonce, digest = sandbox.files.read("nonce"), sandbox.get_info().root.digest
    assert "Line 16: RUN <<SCRIPT" in capfd.readouterr().err
    assert (
        create(dockerfile=order, python="none").get_info().root.digest == digest
        and not capfd.readouterr().err
    )
    write(folder, {"Dockerfile": DOCKERFILE + "COPY a.txt /last\n", "a.txt": "a"})
    assert create(dockerfile=order, python="none").files.read("nonce") == nonce
    write(folder, {"src/m/b.py": "c"})
    again = create(dockerfile=order, python="none")
    assert again.files.read("m/b.py") == "c" and again.files.read("nonce") != nonce
    (folder / "Dockerfile").unlink()
    with sandbox.fork()[0] as fork:
        assert fork.files.read("nonce") == nonce


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        (
            "RUN echo last words; exit 4",
            "line 2: RUN echo last words; exit 4: it ended with status 4.\nlast words",
        ),
        ("COPY ../outside /", "line 2: .*is not in the Dockerfile's folder"),
        ("COPY leak /", "is not in the Dockerfile's folder"),
        ("COPY up/outside /", "is not in the Dockerfile's folder"),
        ("COPY . /app", "'.env' looks like a credential"),
        ("COPY --from=oci:/srv / /", "is not an image such as"),
        ("USER ada\nRUN true", "line 3: .*no such user"),
        ("HEALTHCHECK CMD true", "line 2: 'HEALTHCHECK' is not supported"),
    ],
)
def test_a_build_reads_only_its_folder_and_fails_with_its_line(create, folder, base, tmp_path, lines, error):
    write(
        tmp_path,
        {"outside": "private", "project/.env": "KEY=1", "project/Dockerfile": f"FROM {base}\n{lines}"},
    )
    (folder / "leak").symlink_to(tmp_path / "outside")
    (folder / "up").symlink_to("..")
    with pytest.raises(SandboxError, match=error):
        create(dockerfile=folder)


def test_the_command_line_builds_and_names_an_image_from_scratch(create, folder):
    write(folder, {".env": "KEY=1", "Dockerfile": "FROM scratch\nCOPY .env /\n"})
    digest = cellwall(
        "images", "build", "--credentials", "-t", name := f"made-{os.urandom(4).hex()}"
    ).stdout.strip()
    sandbox = create(image=name, python="none")
    assert (sandbox.files.read("/.env"), sandbox.get_info().root.digest) == ("KEY=1", digest)
