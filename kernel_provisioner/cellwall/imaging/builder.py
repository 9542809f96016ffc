"""Builds a Dockerfile, stage by stage and step by step."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from cellwall.imaging import words
from cellwall.imaging.bench import Bench
from cellwall.imaging.context import Context, read_text
from cellwall.imaging.copying import Copier, Source, matches
from cellwall.imaging.dockerfile import DockerfileError, Instruction, parse
from cellwall.imaging.draft import Draft
from cellwall.imaging.kit import USUAL_PATH
from cellwall.imaging.layers import NewLayer
from cellwall.imaging.running import Run, download
from cellwall.model.errors import SandboxError
from cellwall.model.roots import DIGEST, in_registry, unusable
from cellwall.roots.getting import bounds_of, get_root
from cellwall.roots.manifests import ARCHITECTURE
from cellwall.roots.tree import find, walk
from cellwall.store import roots
from cellwall.store.disk import locked
from cellwall.store.packages import digest_of
from cellwall.store.roots import Name, Root
from cellwall_guest.protocol import users

_PLATFORM = {"PLATFORM": f"linux/{ARCHITECTURE}", "OS": "linux", "ARCH": ARCHITECTURE}
_PREDEFINED = {side + name: value for side in ("BUILD", "TARGET") for name, value in _PLATFORM.items()}


@contextmanager
def _at(step: Instruction) -> Iterator[None]:
    try:
        yield
    except DockerfileError:
        raise
    except (ValueError, LookupError, OSError, SandboxError) as error:
        raise DockerfileError(step.line, f"{step}: {error}") from None


def _pairs(step: Instruction, variables: dict[str, str]) -> dict[str, str | None]:
    """Of ENV or ARG. A name alone has None."""
    first, *rest = step.text.split(None, 1)
    if step.name == "ENV" and "=" not in first and rest:
        return {words.expand(first, variables): words.expand(rest[0], variables)}
    parts = [each.partition("=") for each in words.split(step.text)]
    if not all(name and (equals or step.name == "ARG") for name, equals, _ in parts):
        raise ValueError("each word must be NAME=VALUE")
    expand = partial(words.expand, variables=variables)
    return {expand(name): expand(value) if equals else None for name, equals, value in parts}


class _Build:
    def __init__(self, bench: Bench, order: dict[str, Any], files: ExitStack, anew: bool) -> None:
        self.bench, self.anew = bench, anew
        self.context = Context(order, bench.settings.policy.rules, bounds_of(bench.settings.policy))
        self.drafts: dict[int | str, Draft] = {}
        self.given: dict[str, str] = order["args"]
        self.globals = dict(_PREDEFINED)
        self._files = files
        self.context.note(order["path"])
        self.stages = (parsed := parse(read_text(order["path"]))).stages
        for step in parsed.arguments:
            with _at(step):
                self.globals |= self.arguments(step, self.globals)

    def arguments(self, step: Instruction, variables: dict[str, str]) -> dict[str, str]:
        chosen = {
            name: self.given.get(name, self.globals.get(name) if value is None else value)
            for name, value in _pairs(step, variables).items()
        }
        return {name: value for name, value in chosen.items() if value is not None}

    def number_of(self, name: str, before: int) -> int | None:
        named = {str(n): n for n in range(before)} | {
            each.name: n for n, each in enumerate(self.stages[:before])
        }
        return named.get(name.lower()) if name else None

    def named(self, name: str, before: int) -> Draft:
        """An earlier stage, or an image. A Dockerfile cannot name one of the host's files as that."""
        if (number := self.number_of(name, before)) is not None:
            return self.stage(number)
        if name not in self.drafts:
            bench, base = self.bench, None
            if name != "scratch":
                base = get_root(
                    bench.home, reference := in_registry(name), bench.settings.policy, bench.progress
                )
                self.context.note(str(roots.name_file(bench.home, roots.name_key(reference))))
            self.drafts[name] = Draft(bench, base, self._files)
        return self.drafts[name]

    def stage(self, number: int) -> Draft:
        if number not in self.drafts:
            stage = self.stages[number]
            with _at(stage.start):
                platform = words.expand(stage.start.flags.get("platform", ""), self.globals)
                if platform and platform.split("/")[:2] != _PLATFORM["PLATFORM"].split("/"):
                    raise ValueError(f"this machine is {_PLATFORM['PLATFORM']}, not {platform[:50]!a}")
                base = self.named(words.expand(stage.base, self.globals), number).root
            steps = _Steps(self, number, Draft(self.bench, base, self._files))
            for step in stage.steps:
                with _at(step):
                    steps.take(step)
            steps.draft.stored()
            self.drafts[number] = steps.draft
        return self.drafts[number]


class _Steps:
    """Those of one stage."""

    def __init__(self, build: _Build, number: int, draft: Draft) -> None:
        self.draft = draft
        self._build = build
        self._bench = build.bench
        self._number = number
        self._arguments: dict[str, str] = {}
        self._set(env={"PATH": USUAL_PATH} | draft.config.env)

    def _set(self, **changed: Any) -> None:
        self.draft.config = replace(self.draft.config, **changed)

    @property
    def _variables(self) -> dict[str, str]:
        return self._arguments | self.draft.config.env

    def _expand(self, text: str) -> str:
        return words.expand(text, self._variables)

    def _whole(self, path: str) -> str:
        return posixpath.join("/", self.draft.config.workdir, path)

    def _layer(self, step: Instruction, depends_on: object, make: Callable[[NewLayer], None]) -> None:
        def announced(layer: NewLayer) -> None:
            self._bench.progress(f"Line {step.line}: {step}", 0, 0)
            make(layer)

        if self.draft.step((step.name, depends_on), announced, anew=self._build.anew):
            self._bench.progress(f"Line {step.line}: {step} (cached)", 0, 0)

    def take(self, step: Instruction) -> None:
        config = self.draft.config
        match step.name:
            case "ARG":
                self._arguments |= self._build.arguments(step, self._variables)
            case "ENV":
                self._set(env=config.env | _pairs(step, self._variables))
            case "USER":
                self._set(user=self._expand(step.text))
            case "SHELL":
                self._set(shell=step.listed)
            case "WORKDIR":
                self._set(workdir=(path := posixpath.normpath(self._whole(self._expand(step.text)))))
                self._layer(step, (path, config.user), self._make_workdir)
            case "RUN":
                command = Run.command_of(step, config.shell or ["/bin/sh", "-c"])
                run = Run(*command, self._variables, config.user, config.workdir or "/")
                self._layer(
                    step, asdict(run), lambda layer: self.draft.in_sandbox(partial(run.perform, layer=layer))
                )
            case _:
                self._copy(step)

    def _make_workdir(self, layer: NewLayer) -> None:
        disk, config = self.draft.disk, self.draft.config
        if find(disk.top, config.workdir) is None:
            user = disk.user(config.user)
            Copier(disk.top, layer, (user.uid, user.gid), None).make_folder(config.workdir)

    def _owner(self, typed: str) -> tuple[int, int]:
        """A number alone is the group's too."""
        name, _, group = typed.partition(":")
        user = self.draft.disk.user(name)
        if group or name.isdigit():
            return user.uid, users.find_group(group or name, self.draft.disk.text("/etc/group"))
        return user.uid, user.gid

    def _copy(self, step: Instruction) -> None:
        flags = {name: self._expand(value) for name, value in step.flags.items()}
        *typed, target = step.listed or words.split(re.sub(r"(<<-?)\s+", r"\1", step.text))
        expand = partial(words.expand_heredoc, variables=self._variables) if step.listed else self._expand
        if not typed or not re.fullmatch("[0-7]{3,4}", flags.get("chmod", "000")):
            raise ValueError("it takes sources and a target, and --chmod an octal number")
        target = expand(target)
        target = self._whole(target + "/" * (posixpath.basename(target) in (".", "..")))
        other = self._build.named(flags["from"], self._number) if "from" in flags else None
        keys: list[object] = [other and other.layers]
        getters: list[Callable[[], list[Source]]] = []
        for each in typed:
            if each in step.heredocs:
                found = [self._heredoc(step, each)]
            elif other is not None or (step.name == "ADD" and re.match(r"\w+://|git@", expand(each))):
                keys.append(named := expand(each))
                getters.append(
                    partial(_in_stage, other, named) if other else partial(self._download, named, flags)
                )
                continue
            else:
                found = self._in_context(expand(each), may_be_unpacked=step.name == "ADD")
            keys += (source.fingerprint() for source in found)
            getters.append(partial(list, found))

        def make(layer: NewLayer) -> None:
            owner = self._owner(flags["chown"]) if "chown" in flags else None
            copier = Copier(
                self.draft.disk.top, layer, owner, int(flags["chmod"], 8) if "chmod" in flags else None
            )
            copier.copy([source for get in getters for source in get()], target, self._bench.scratch)

        self._layer(step, (keys, target, flags), make)

    def _heredoc(self, step: Instruction, word: str) -> Source:
        heredoc, path = step.heredocs[word], self._bench.scratch / os.urandom(8).hex()
        text = words.expand_heredoc(heredoc.text, self._variables) if heredoc.is_expanded else heredoc.text
        path.write_text(text, "utf-8")
        return Source.of_file(heredoc.name, path, 0o644)

    def _in_context(self, pattern: str, may_be_unpacked: bool) -> list[Source]:
        context = self._build.context
        found, deciding = matches(context.top, pattern)
        _require(found, pattern, "the Dockerfile's folder, or .dockerignore leaves it out")
        for node in (*deciding, *(each for _, top in found for _, each in (("", top), *walk(top)))):
            context.use(node)
        return [Source(name, node, context, may_be_unpacked) for name, node in found]

    def _download(self, address: str, flags: dict[str, str]) -> list[Source]:
        if not re.match("https?://", address) or urlsplit(address).path.endswith(".git"):
            raise ValueError("ADD fetches only files, by http or https. Use RUN git clone")
        path = self._bench.scratch / os.urandom(8).hex()
        self._bench.without_image(partial(download, address=address, path=path))
        if flags.get("checksum") not in (None, found := DIGEST + digest_of(path)):
            raise ValueError(f"the file has the checksum {found}")
        return [
            Source.of_file(posixpath.basename(unquote(urlsplit(address).path)) or "download", path, 0o600)
        ]


def _require(found: object, pattern: str, where: str) -> None:
    if not found and not re.search(r"[*?\[]", pattern):
        raise ValueError(f"{pattern[:200]!r} is not in {where}")


def _in_stage(other: Draft, pattern: str) -> list[Source]:
    _require(found := matches(other.disk.top, pattern)[0], pattern, "that stage")
    return [Source(name, node, other.disk) for name, node in found]


def build(bench: Bench, order: dict[str, Any], *, anew: bool) -> Root:
    """With `anew`, no step is taken from the cache."""
    home, key = bench.home, roots.name_key(order)
    with locked(home.common.locks / f"root-{key}"), ExitStack() as files:
        if not anew and (root := roots.named_root(home, key)):
            return root
        try:
            work = _Build(bench, order, files, anew)
            number = (
                work.number_of(order["target"], len(work.stages)) if order["target"] else len(work.stages) - 1
            )
            if number is None:
                raise ValueError(f"it has no stage {order['target']!r}")
            root = work.stage(number).root
        except DockerfileError as error:
            raise unusable(f"{order['path']}, {error}") from None
        except (ValueError, OSError) as error:
            raise unusable(f"The Dockerfile cannot be built: {error}.") from None
        assert root is not None
        steps = [step for draft in work.drafts.values() for step in draft.steps]
        roots.write_name(home, key, Name(order["path"], root.digest, work.context.used, steps))
    return root
