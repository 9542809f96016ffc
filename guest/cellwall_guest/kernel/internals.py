"""The names that the guest needs of ipykernel and IPython beyond their documented interfaces.

A minor release may drop any of them, and an override of a method that is gone fails in silence. So each is
looked for while the template is built. Without a required name the start fails and says so. Without the
name behind a short cut, ipykernel's own slower way is used, and `cellwall doctor` says so.
"""

from collections.abc import Iterable
from importlib.metadata import version

from cellwall_guest.protocol.sealed import KNOWN_TO_WORK, how_to_add

forgone: list[str] = []  # The names behind the short cuts that are not taken.


class UnsupportedRelease(Exception):
    def __init__(self, package: str, problem: str) -> None:
        remedy = how_to_add(repr(KNOWN_TO_WORK[package]))
        super().__init__(
            f"Cellwall cannot use {package} {version(package)}: {problem}. Upgrade Cellwall, or {remedy}."
        )


def _absent(owner: object, names: Iterable[str]) -> list[str]:
    return [name for name in names if not hasattr(owner, name)]


def require(package: str, owner: object, *names: str) -> None:
    if absent := _absent(owner, names):
        kind = owner if isinstance(owner, type) else type(owner)
        theirs = next(each for each in kind.__mro__ if not each.__module__.startswith("cellwall_guest"))
        raise UnsupportedRelease(package, f"its {theirs.__name__} has no {', '.join(absent)}")


def offers(owner: object, *names: str) -> bool:
    """Whether a short cut that needs these names can be taken."""
    absent = _absent(owner, names)
    forgone.extend(name for name in absent if name not in forgone)
    return not absent
