"""Reads what was given to `pip install`, and the requirements files that it names. All of it is hostile."""

import os
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from urllib.parse import parse_qs

from cellwall.model import requirements

MOST_IN_A_FILE = 1 << 20
_MOST_FILES = 10
_LONGEST_SOURCE = 2000
# These change nothing here, and notebooks are full of them.
_IDLE = """--quiet --verbose --user --system --no-cache-dir --no-cache --break-system-packages --no-input
    --disable-pip-version-check --no-warn-script-location --no-warn-conflicts --prefer-binary
    --use-pep517""".split()  # noqa: SIM905
_IDLE_WITH_VALUE = ("--progress-bar", "--root-user-action")
_SHORT = {
    "r": "--requirement",
    "c": "--constraint",
    "e": "--editable",
    "i": "--index-url",
    "f": "--find-links",
}
INDEX_OPTIONS = ("--index-url", "--extra-index-url", "--find-links")
_WITH_VALUE = (
    *_SHORT.values(),
    "--requirements",
    "--constraints",
    "--hash",
    *INDEX_OPTIONS,
    *_IDLE_WITH_VALUE,
)
_NAMED_SOURCE = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(\[[\w.,\s-]*\])?\s*@\s*(.+)", re.S)


@dataclass(frozen=True)
class Source:
    """A package that comes from a path, a URL or a repository."""

    place: str
    is_editable: bool = False
    extras: list[str] = field(default_factory=list)
    hashes: list[str] = field(default_factory=list)
    name: str = ""  # If it is known before it is built.


@dataclass
class Wanted:
    requirements: list[str] = field(default_factory=list)
    upgrade: bool = False
    is_alone: bool = False  # Without what they depend on.
    is_isolated: bool = True
    bounds: list[str] = field(default_factory=list)
    hashes: dict[str, list[str]] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)
    indexes: list[tuple[str, str]] = field(default_factory=list)  # One of INDEX_OPTIONS, and its value.

    def add(
        self,
        text: str,
        python: str,
        *,
        is_editable: bool = False,
        hashes: Iterable[str] = (),
        extras: Iterable[str] = (),
    ) -> None:
        """One requirement, unless its marker leaves it out. Raises ValueError."""
        from packaging.markers import Marker

        # A URL may hold a semicolon, so there a space must come beside it.
        head, *marker = re.split(r"\s;|;\s" if "://" in text else ";", text, maxsplit=1)
        try:
            if marker and not requirements.applies(Marker(marker[0].strip()), python, extras):
                return
        except (ValueError, KeyError):
            raise ValueError(f"{ascii(text)[:100]} has a marker that cannot be read") from None
        if source := _source_in(head.strip(), is_editable, list(hashes)):
            self.sources.append(source)
            return
        self.requirements.append(written := requirements.written(requirements.parse(head)))
        if hashes:
            self.hashes.setdefault(requirements.name_of(written), []).extend(hashes)

    def without_hash(self) -> list[str]:
        named = [each for each in self.requirements if requirements.name_of(each) not in self.hashes]
        return named + [each.place for each in self.sources if not each.hashes]


def _source_in(text: str, is_editable: bool, hashes: list[str]) -> Source | None:
    name, extras, place = named.groups("") if (named := _NAMED_SOURCE.fullmatch(text)) else ("", "", text)
    if not named and (bare := re.fullmatch(r"(.*)(\[[\w.,\s-]*\])", text, re.S)):
        place, extras = bare.groups()
    if not (named or is_editable or re.search(r"[/\\]|^[.~]", place) or requirements.ARCHIVE.search(place)):
        return None
    if len(place) > _LONGEST_SOURCE or not place.isprintable() or place.startswith("-") or not place:
        raise ValueError(f"{ascii(place)[:100]} is neither a path nor a URL")
    scheme = place.partition("://")[0] if "://" in place else "file"
    if scheme not in ("file", "http", "https", "git+http", "git+https", "git+file"):
        raise ValueError(f"{ascii(scheme)[:30]} is not a way to fetch a package here. Use https or git+https")
    hashes += parse_qs(place.partition("#")[2]).get("sha256", [])
    return Source(place, is_editable, re.findall(r"[\w.-]+", extras), hashes, requirements.name_of(name))


def build_requirements(needs: object, python: str) -> list[str]:
    """From what a build said that it needs. Raises ValueError."""
    if not isinstance(needs, list) or len(needs) > requirements.MOST_AT_ONCE:
        raise ValueError("its build requirements are not a short list")
    wanted = Wanted()
    for each in needs:
        wanted.add(str(each), python)
    if wanted.sources:
        raise ValueError("its build needs a package from a path or a URL, and only names can be given to one")
    return list(dict.fromkeys(wanted.requirements))


def _options_in(arguments: list[str]) -> Iterator[tuple[str, str]]:
    """Each in its long spelling, with its value. A word that is none has an empty name."""
    words = iter(arguments)
    for word in words:
        if short := re.fullmatch(r"-([qvU]*)(?:([rceif])(.*))?", word, re.S):
            if "U" in short[1]:
                yield "--upgrade", ""
            if short[2]:
                yield _SHORT[short[2]], short[3] or next(words, "")
        elif word.startswith("-"):
            name, is_joined, value = word.partition("=")
            yield name, value if is_joined or name not in _WITH_VALUE else next(words, "")
        else:
            yield "", word


class Reader:
    def __init__(
        self, read: Callable[[str], Awaitable[bytes]], python: str, *, is_projects: bool = False
    ) -> None:
        """`read` gives a file. `python` is the full release, for markers. Only a project may name indexes."""
        self._read = read
        self._python = python
        self._is_projects = is_projects
        self._most = requirements.MOST_AT_ONCE * (10 if is_projects else 1)
        self._wanted = Wanted()
        self._files = 0
        self._needs_hashes = False

    async def wanted(self, arguments: list[str]) -> Wanted:
        """Raises ValueError."""
        if not arguments:
            raise ValueError("Name a package, as in `%pip install tabulate`")
        await self._take(arguments, "", self._wanted)
        self._wanted.requirements = list(dict.fromkeys(self._wanted.requirements))
        if self._needs_hashes and (unhashed := self._wanted.without_hash()):
            raise ValueError(f"--require-hashes was given, and {ascii(unhashed[0])[:100]} has no hash")
        return self._wanted

    async def _take(self, arguments: list[str], folder: str, wanted: Wanted) -> None:
        options = list(_options_in(arguments))
        hashes = [value for name, value in options if name == "--hash"]
        if not all(re.fullmatch(r"sha256:[0-9a-fA-F]{64}", each) for each in hashes):
            raise ValueError("A hash must be sha256: and 64 hexadecimal digits")
        for name, value in options:
            if name in ("", "--editable"):
                wanted.add(
                    value, self._python, is_editable=bool(name), hashes=[each[7:].lower() for each in hashes]
                )
            elif name.startswith("--requirement"):
                await self._take_file(os.path.join(folder, value), wanted)
            elif name.startswith("--constraint"):
                await self._take_file(os.path.join(folder, value), bounds := Wanted())
                wanted.bounds += (
                    re.sub(r"\[.*\]", "", each) for each in (*bounds.requirements, *bounds.bounds)
                )
            elif name in ("--upgrade", "--no-deps", "--no-build-isolation"):
                wanted.upgrade |= name == "--upgrade"
                wanted.is_alone |= name == "--no-deps"
                wanted.is_isolated &= name != "--no-build-isolation"
            elif name == "--require-hashes":
                self._needs_hashes = True
            elif name in INDEX_OPTIONS and self._is_projects:
                wanted.indexes.append((name, value))
            elif name not in (*_IDLE, *_IDLE_WITH_VALUE, "--hash"):
                raise ValueError(
                    f"The option {ascii(name)[:60]} cannot be passed. Paths, URLs, -e, -r, -c, --hash, "
                    "--upgrade, --no-deps and --no-build-isolation can; the index is the host's own"
                )
            if len(wanted.requirements) + len(wanted.sources) > self._most:
                raise ValueError(f"At most {self._most} packages can be named at once")

    async def _take_file(self, path: str, wanted: Wanted) -> None:
        from charset_normalizer import from_bytes

        self._files += 1
        if self._files > _MOST_FILES:
            raise ValueError(f"At most {_MOST_FILES} requirements files are read; does one include itself?")
        if len(data := await self._read(path)) > MOST_IN_A_FILE:
            raise ValueError(f"{ascii(path)[:200]} is larger than {MOST_IN_A_FILE >> 10} KiB")
        if (text := from_bytes(data).best()) is None:
            raise ValueError(f"{ascii(path)[:200]} is not text")
        for line in re.sub(r"\\[ \t]*(\r\n?|\n)", " ", str(text)).splitlines():
            try:
                await self._take(words_in(line), os.path.dirname(path), wanted)
            except ValueError as error:
                raise ValueError(f"In {ascii(path)[:200]}: {error}") from None


def words_in(line: str) -> list[str]:
    """Of a requirements file, where a requirement or a path may hold spaces."""
    head, *options = re.split(r"(?:^|\s+)(?=-)", re.sub(r"(^|\s)#.*", "", line).strip())
    words = [word for each in options for word in each.split(maxsplit=1)]
    return [head] * bool(head) + [re.sub(r"""^(["'])(.*)\1$""", r"\2", word) for word in words]
