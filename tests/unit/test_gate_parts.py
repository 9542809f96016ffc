"""The parts of the gate and of installs that need no sandbox."""

import asyncio
import itertools
import time
from types import SimpleNamespace

import h11
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cellwall.model.requirements import covering
from cellwall.services.gate.masking import Mask
from cellwall.services.gate.passage import LONGEST_SILENCE, Passage
from cellwall.services.gate.swapping import Swapper
from cellwall.services.packages.arguments import Reader
from cellwall_guest.protocol.splices import Splice

VALUE = "sk-sk-s/ecret"


@given(st.lists(st.sampled_from([VALUE, "sk-", "s", "text\n"])), st.lists(st.integers(0, 80)))
def test_a_secret_is_masked_however_a_reply_is_cut(parts, cuts):
    text, mask = "".join(parts).encode(), Mask([VALUE])
    edges = [0, *sorted(cuts), len(text) + 80]
    passed = b"".join(mask.piece(text[a:b]) for a, b in itertools.pairwise(edges)) + mask.rest()
    assert passed == text.replace(VALUE.encode(), b"*" * len(VALUE))


@given(st.none() | st.integers(0, 400), st.none() | st.integers(1, 400), st.integers(1, 50))
def test_a_range_is_the_one_asked_for_and_shows_no_part_of_a_secret(first, last, size):
    assume((first, last) != (None, None) and (None in (first, last) or first <= last))
    body = (bytes(range(100)) + VALUE.encode()) * 3

    def cut(first, last):
        if first is None:
            return max(len(body) - last, 0), len(body)
        return first, len(body) if last is None else min(last + 1, len(body))

    typed = f"bytes={first}-{last}".replace("None", "")
    request = h11.Request(method="GET", target="/", headers={"Host": "a", "Range": typed}.items())
    passing = Swapper([], [VALUE], print).pass_on(request)
    start, end = cut(
        *(int(each) if each else None for each in dict(passing.headers)[b"Range"][6:].split(b"-"))
    )
    assume(start < end)
    reply = passing.reply(
        h11.Response(status_code=206, headers=[("Content-Range", f"bytes {start}-{end - 1}/{len(body)}")])
    )
    pieces = [body[at : min(at + size, end)] for at in range(start, end, size)]
    passed = b"".join(passing.received(each, False) for each in pieces) + passing.received(b"", True)
    assert passed == body.replace(VALUE.encode(), b"*" * len(VALUE))[slice(*cut(first, last))]
    assert (reply.status_code, int(dict(reply.headers)[b"content-length"])) == (
        206 if passed else 416,
        len(passed),
    )


def test_an_agent_that_asks_for_more_is_refused_and_a_silent_connection_is_cut(monkeypatch):
    told, ordered, cut = [], [], []
    passage = Passage(dict, lambda: 1 << 30, lambda *refusal: told.append(refusal[:2]))
    monkeypatch.setattr(
        passage, "gate", lambda: SimpleNamespace(connect=lambda *order: ordered.append(order[:2]))
    )
    passage.set_openings([("*.open.example", 443)])
    owner, splices = (
        SimpleNamespace(cut=lambda splice: (cut.append(splice), splice.on_close())),
        [Splice(n) for n in range(4)],
    )
    asked = [
        "a.open.example:443",
        "a.open.example:22",
        "*.open.example:443",
        "a.open.example\0.evil.example:443",
    ]
    assert [passage.serve(owner, *each) for each in zip(splices, asked, strict=True)] == [
        True,
        True,
        False,
        False,
    ]
    assert (ordered, told) == ([("a.open.example", 443)], [("a.open.example:22", "it is not granted")])
    passage.cut_old(time.monotonic() + LONGEST_SILENCE - 60)
    assert cut == [splices[1]]
    passage.cut_old(time.monotonic() + LONGEST_SILENCE + 60)
    assert cut == [splices[1], splices[0]]


def wanted(*arguments, **files):
    async def read(path):
        return files[path.replace(".txt", "")]

    return asyncio.run(Reader(read, "3.11.7").wanted(list(arguments)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_requirements_file_as_people_save_it(encoding, ending):
    lines = [
        "# Für die Auswertung",
        "",
        "Tabulate == 0.9.0  # pinned",
        "a_b[X] \\",
        "  >=1",
        "old; python_version < '3.9'",
    ]
    found = wanted("-qUr", "r.txt", r=ending.join(lines).encode(encoding))
    assert (found.requirements, found.upgrade) == (["tabulate==0.9.0", "a-b[x]>=1"], True)


@pytest.mark.parametrize(
    "line",
    [
        "--index-url https://x.example",
        "a --hash=sha256:0",
        "a===$(x)",
        "-r r.txt",
        "${HOME}",
        "git+ssh://x.example/a",
        "--no-binary :all:",
        "requirements.txt",
    ],
)
def test_no_other_option_passes_through_a_file(line):
    with pytest.raises(ValueError, match=r"In 'r\.txt'"):
        wanted("-r", "r.txt", r=line.encode())


@pytest.mark.parametrize("bare", ["b==1", "https://x.example/b-1.tar.gz", "-e ."])
def test_required_hashes_refuse_a_package_without_one(bare):
    hashed = f"a==1 --hash=sha256:{'1' * 64}"
    assert wanted("--require-hashes", "-r", "r.txt", r=hashed.encode()).hashes == {"a": ["1" * 64]}
    with pytest.raises(ValueError, match="has no hash"):
        wanted("--require-hashes", "-r", "r.txt", r=bare.encode())
    with pytest.raises(ValueError, match="has no hash"):
        wanted("-r", "r.txt", r=f"{hashed}\n{bare}\n--require-hashes".encode())


@pytest.mark.parametrize(
    "line", ["-e .", "a @ https://x.example/a.whl", "./a", "a.whl", "git+https://x.example/a"]
)
def test_a_path_or_a_url_is_left_to_the_guest_and_is_never_a_requirement(line):
    found = wanted("-r", "r.txt", r=line.encode())
    assert (found.requirements, [each.place for each in found.sources]) == ([], [line.split()[-1]])


def test_a_grant_with_versions_covers_only_those():
    allowed = ["a<2", "b"]
    assert [covering(each, allowed) for each in ("a", "a==1.5", "a==2", "a>=1", "b==7", "c")] == [
        "a<2",
        "a<2",
        None,
        None,
        "b",
        None,
    ]
