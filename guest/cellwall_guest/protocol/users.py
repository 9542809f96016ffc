"""The users of an image, as its /etc/passwd and /etc/group have them. Both ends use this. No I/O."""

from dataclasses import dataclass

# An ordinary host user can map only one id into gVisor, so shared files belong to id 0 there. The sandbox's
# own user therefore gets that id, and all others lie above SHIFT. Those between are the agent's alone.
SHIFT, MOST_IDS = 1 << 16, 1 << 31
NOBODY = 65534


@dataclass(frozen=True)
class User:
    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str


ROOT = User("root", 0, 0, [0], "/root")


def outer(number: int, own: int) -> int:
    """The id that gVisor's files have for one of the image's. `own` is that of the sandbox's user."""
    return 0 if number == own else SHIFT + (number if 0 <= number < MOST_IDS else NOBODY)


def id_map(own: int) -> str:
    """`outer`, as a user namespace takes it."""
    runs = ((0, own), (own, 1), (own + 1, MOST_IDS - own - 1))
    return "".join(f"{first} {outer(first, own)} {count}\n" for first, count in runs if count)


def _is_id(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 10 and int(text) < MOST_IDS


def _rows(table: str, ids: slice) -> list[list[str]]:
    rows = (line.split(":") + [""] * 6 for line in table.splitlines())
    return [row for row in rows if all(map(_is_id, row[ids]))]


def find_group(name: str, group: str) -> int:
    """Raises LookupError."""
    if _is_id(name):
        return int(name)
    for row in [*_rows(group, slice(2, 3)), ["root", "", "0"]]:
        if row[0] == name:
            return int(row[2])
    raise LookupError(f"the image has no group {name[:50]!r}")


def find_user(typed: str, passwd: str, group: str) -> User:
    """`typed` is USER or USER:GROUP, each a name or a number, as Docker takes it. Raises LookupError."""
    name, _, named_group = typed.partition(":")
    for row in [*_rows(passwd, slice(2, 4)), ["root", "", "0", "0", "", ROOT.home]]:
        if (name or "0") == row[2 if _is_id(name or "0") else 0]:
            break
    else:
        if not _is_id(name):
            raise LookupError(f"the image has no user {name[:50]!r}")
        row = [name, "", name, "0", "", "/"]
    gid = find_group(named_group, group) if named_group else int(row[3])
    more = [int(each[2]) for each in _rows(group, slice(2, 3)) if row[0] in each[3].split(",")]
    return User(row[0], int(row[2]), gid, [gid, *(() if named_group else more)], row[5] or "/")
