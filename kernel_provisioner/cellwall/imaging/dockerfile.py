"""Parses a Dockerfile, and refuses what a build would not do. dockerfile-parse knows no heredocs. No I/O."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from cellwall.imaging import words

# Each with the flags that it takes.
_BUILT = {
    "FROM": ("platform",),
    "COPY": ("from", "chown", "chmod", "link"),
    "ADD": ("chown", "chmod", "link", "checksum"),
    **dict.fromkeys(("RUN", "ENV", "ARG", "WORKDIR", "USER", "SHELL"), ()),
}
# They change neither a file nor a command's surroundings. A command that is given replaces CMD in Docker too.
_WITHOUT_EFFECT = ("CMD", "EXPOSE", "LABEL", "MAINTAINER")
_DIRECTIVE = re.compile(r"#\s*(syntax|escape|check)\s*=\s*(.*?)\s*", re.IGNORECASE)
_CONTINUED = re.compile(r"\\[ \t]*$")
_HEREDOC = re.compile(r"""\d*<<(-?)(["']?)([^<"'\s]+)\2""")
_FLAG = re.compile(r"--([\w-]+)(?:=(\S*))?\s*")


class DockerfileError(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


@dataclass(frozen=True)
class Heredoc:
    name: str
    text: str
    is_expanded: bool
    as_written: str  # With the line that ends it.


@dataclass(frozen=True)
class Instruction:
    line: int
    name: str
    flags: dict[str, str]
    text: str
    heredocs: dict[str, Heredoc] = field(default_factory=dict)  # By the word that opens each.

    @property
    def listed(self) -> list[str] | None:
        """Its arguments, if they are in JSON."""
        with suppress(ValueError, RecursionError):
            if isinstance(found := json.loads(self.text), list) and all(type(each) is str for each in found):
                return found
        return None

    def __str__(self) -> str:
        text = "".join(filter(str.isprintable, " ".join(self.text.split())))
        return f"{self.name} {text[:70]}{'…' if len(text) > 70 else ''}"


@dataclass(frozen=True)
class Stage:
    start: Instruction
    base: str
    name: str
    steps: list[Instruction] = field(default_factory=list)


@dataclass(frozen=True)
class Dockerfile:
    arguments: list[Instruction]  # Those before the first FROM.
    stages: list[Stage]


def _is_skipped(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith("#")


def _heredocs(number: int, text: str, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[str, Heredoc]]:
    for found in filter(
        None, map(_HEREDOC.fullmatch, words.split(re.sub(r"(?<!<)(<<-?)[ \t]+", r"\1", text)))
    ):
        dash, quote, name = found.groups()
        body, written = "", ""
        for _, line in lines:
            written += f"{line}\n"
            if (line := line.lstrip("\t") if dash else line) == name:
                break
            body += f"{line}\n"
        else:
            raise DockerfileError(number, f"no line ends the heredoc {name[:50]!r}")
        yield found[0], Heredoc(name, body, not quote, written)


def _instructions(text: str) -> Iterator[Instruction]:
    lines = enumerate(text.split("\n"), 1)
    for number, line in lines:
        if _is_skipped(line):
            continue
        whole = ""
        while _CONTINUED.search(line):
            whole += _CONTINUED.sub("", line)
            line = next((each for _, each in lines if not _is_skipped(each)), "")
        name, rest, *_ = [*(whole + line).split(None, 1), "", ""]
        if (name := name.upper()) in _WITHOUT_EFFECT:
            continue
        if name not in _BUILT:
            raise DockerfileError(number, f"{name[:40]!a} is not supported. These are: {', '.join(_BUILT)}")
        flags = {}
        while found := _FLAG.match(rest):
            if found[1] not in _BUILT[name]:
                raise DockerfileError(number, f"{name} --{found[1][:40]} is not supported")
            flags[found[1]], rest = found[2] or "", rest[found.end() :]
        if not (rest := rest.strip()):
            raise DockerfileError(number, f"{name} needs an argument")
        has_heredocs = name in ("RUN", "COPY", "ADD") and Instruction(0, "", {}, rest).listed is None
        yield Instruction(
            number, name, flags, rest, dict(_heredocs(number, rest, lines)) if has_heredocs else {}
        )


def _check_directives(text: str) -> None:
    for number, line in enumerate(text.split("\n"), 1):
        if not (found := _DIRECTIVE.fullmatch(line)):
            return
        key, value = found[1].lower(), found[2]
        if (key == "escape" and value != "\\") or (key == "syntax" and "docker/dockerfile" not in value):
            raise DockerfileError(number, f"the directive {key}={value[:50]!a} is not supported")


def parse(text: str) -> Dockerfile:
    """Raises DockerfileError."""
    _check_directives(text)
    parsed = Dockerfile([], [])
    for each in _instructions(text):
        if each.name == "FROM":
            if not (found := re.fullmatch(r"(\S+)(?:\s+(?i:as)\s+(\S+))?", each.text)):
                raise DockerfileError(each.line, "FROM takes an image, and perhaps AS and a name")
            parsed.stages.append(Stage(each, found[1], (found[2] or "").lower()))
        elif each.name == "SHELL" and not each.listed:
            raise DockerfileError(each.line, 'SHELL takes a list, such as ["/bin/bash", "-c"]')
        elif parsed.stages or each.name == "ARG":
            (parsed.stages[-1].steps if parsed.stages else parsed.arguments).append(each)
        else:
            raise DockerfileError(each.line, f"{each.name} comes before any FROM")
    if not parsed.stages:
        raise DockerfileError(1, "there is no FROM")
    return parsed
