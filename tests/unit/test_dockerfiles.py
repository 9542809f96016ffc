"""Parsing Dockerfiles, .dockerignore and compose files."""

import pytest

from cellwall import SandboxError
from cellwall.imaging import words
from cellwall.imaging.context import Context, read_text
from cellwall.imaging.dockerfile import DockerfileError, parse
from cellwall.imaging.running import Run
from cellwall.integrations.containers import read_compose
from cellwall.model.roots import build_order
from cellwall.roots.disk import Bounds
from cellwall.roots.tree import walk
from support.projects import write

TEXT = """\
# syntax=docker/dockerfile:1
ARG V=12
from debian:$V as Build
RUN echo a \\
    # a comment, and a blank line

    && echo '<<NOT' $((1<<2))
RUN cat <<-'ONE' >a && cat << TWO
\t# kept
\tONE
FROM no
TWO
CMD ["bash"]
COPY --from=x --chown=1:2 ["a b", "/c"]
"""


def test_continuations_comments_and_heredocs_are_read_as_docker_reads_them():
    ((stage,), (argument,)) = (parsed := parse(TEXT)).stages, parsed.arguments
    first, second, copy = stage.steps
    assert (argument.text, stage.base, stage.name) == ("V=12", "debian:$V", "build")
    assert (first.line, first.text, first.heredocs) == (4, "echo a     && echo '<<NOT' $((1<<2))", {})
    assert [(each.text, each.is_expanded) for each in second.heredocs.values()] == [
        ("# kept\n", False),
        ("FROM no\n", True),
    ]
    assert Run.command_of(second, ["sh"]) == (
        ["sh", "\n".join(TEXT.splitlines()[7:12]).removeprefix("RUN ")],
        None,
    )
    assert (copy.line, copy.flags, copy.listed) == (14, {"from": "x", "chown": "1:2"}, ["a b", "/c"])


def test_a_file_from_windows_reads_as_a_clean_one_or_is_refused_with_the_cause(tmp_path):
    (path := tmp_path / "Dockerfile").write_text(TEXT, "utf-8-sig", newline="\r\n")
    assert parse(read_text(str(path))) == parse(TEXT)
    path.write_text(TEXT, "utf-16")
    with pytest.raises(ValueError, match="not saved as UTF-8"):
        read_text(str(path))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        *(
            (f"FROM a\n\n{each} x", f"line 3: '{each}' is not supported")
            for each in ("ENTRYPOINT", "VOLUME", "ONBUILD", "HEALTHCHECK", "RUM")
        ),
        ("FROM a\nRUN --mount=type=secret,id=x true", "line 2: RUN --mount is not supported"),
        ("FROM a\nRUN <<EOF\ntrue", "line 2: no line ends the heredoc 'EOF'"),
        ("FROM a\nSHELL bash", "line 2: SHELL takes a list"),
        ("FROM a\nCOPY", "line 2: COPY needs an argument"),
        ("# escape=`\nFROM a", "line 1: the directive escape"),
        ("RUN true", "line 1: RUN comes before any FROM"),
        ("", "there is no FROM"),
    ],
)
def test_anything_else_is_refused_by_name_and_line(text, said):
    with pytest.raises(DockerfileError, match=said):
        parse(text)


def test_variables_and_quotes():
    cases = {
        "$A/${A}x$B": "a b/a bx",
        '\'$A\' "$A" \\$A "\\n\\""': '$A a b $A \\n"',
        "${B:-${A}} ${E:-u} ${E-u}. ${A:+set}${B:+set}": "a b u . set",
        "5$ $1": "5$ $1",
    }
    assert {each: words.expand(each, {"A": "a b", "E": ""}) for each in cases} == cases
    for bad in ("${A#a}", "'open", "${B:?needed}"):
        with pytest.raises(ValueError):
            words.expand(bad, {"A": "a"})


def test_dockerignore_starts_at_the_top_and_its_last_rule_decides(folder):
    kept = ["a.txt", "sub/a.log", "docs/keep.md", "sub/build/x", "README.md"]
    left = ["a.log", "build/x", "docs/other.md", "deep/er/x.pyc", "x.pyc", "b.md", ".dockerignore"]
    write(folder, dict.fromkeys(kept + left, ""))
    rules = "# comment\n*.log\n ./build/ \ndocs\n!docs/keep.md\n**/*.pyc\n*.md\n!README.md\n.*\n"
    (folder / ".dockerignore").write_text(rules, "utf-8-sig", newline="\r\n")
    context = Context(build_order(folder), [], Bounds(1 << 20, 100))
    assert {path[1:] for path, node in walk(context.top) if node.is_file} == {*kept}


@pytest.fixture
def compose(folder):
    def read(service, more=""):
        (folder / "compose.yaml").write_text(f"services:\n  default: {{{service}}}\n{more}", newline="\r\n")
        return read_compose(folder / "compose.yaml", {"TAG": "3"}, folder)

    return read


def test_one_service_becomes_settings(compose, folder):
    found = compose(
        'image: "a:${TAG}", mem_limit: 0.5gb, cpus: 1.0, environment: [A=$$b, "C=${C:-d}"], x-local: true, network_mode: none'
    )
    assert found.settings == {"image": "a:3", "memory": "0.5giB", "cpus": 1.0}
    assert found.env == {"A": "$b", "C": "d"} and found.is_offline
    built = compose("build: {context: ., args: {N: 1}}, command: tail -f /dev/null, init: true")
    assert build_order(built.settings["dockerfile"])["path"] == str(folder / "Dockerfile")
    assert built.command == ["tail", "-f", "/dev/null"]


@pytest.mark.parametrize(
    ("service", "more", "said"),
    [
        ("image: a", "  db: {image: b}", "one service, and it has default, db"),
        ("image: a", "networks: {}", "networks cannot be given"),
        ("image: a, volumes: ['/:/host'], privileged: true", "", "volumes, privileged cannot be given"),
        ("image: a, network_mode: host", "", "network_mode 'host'"),
        ("image: a, environment: [HOME]", "", "HOME has no value"),
        ("image: $HOME", "", "HOME has no value"),
        ("build: ..", "", "outside the task's folder"),
        ("image: 'oci:/srv'", "", "must be a registry's"),
    ],
)
def test_more_is_refused_by_name(compose, service, more, said):
    with pytest.raises(SandboxError, match=said):
        compose(service, more)
