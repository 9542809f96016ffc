"""Which packages a sandbox has besides its image's. No I/O."""

from collections.abc import Iterable, Mapping

from cellwall.model import requirements
from cellwall.store.packages import Package


def merged(*layers: Iterable[Package]) -> list[Package]:
    """Of two versions of one package, the later layer's stays."""
    by_name = {each.name: each for layer in layers for each in layer}
    return [by_name[name] for name in sorted(by_name)]


def needed_for(wanted: Iterable[str], among: Iterable[Package]) -> list[Package]:
    by_name, found = {each.name: each for each in among}, []
    pending = list(map(requirements.name_of, wanted))
    while pending:
        if package := by_name.pop(pending.pop(), None):
            found.append(package)
            pending += package.needs
    return merged(found)


def is_present(wanted: str, versions: Mapping[str, str]) -> bool:
    """Whether it is met with no question to an index. Only a resolver can tell that of extras."""
    requirement, version = requirements.parse(wanted), versions.get(requirements.name_of(wanted))
    if version is None or requirement.extras:
        return False
    try:
        return not requirement.specifier or requirement.specifier.contains(version, prereleases=True)
    except ValueError:
        return False
