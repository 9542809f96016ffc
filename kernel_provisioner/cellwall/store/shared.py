"""A store that an administrator fills for all users of a machine, and how a user borrows from it.

It is laid out as a state folder. A borrowed runtime, image or template is a folder of the user's own, with
links to the shared one's entries. Each has a pin: an empty file in the store's `pins`, where a user can add
and remove only their own, and which keeps the administrator's clean-up away.
"""

import hashlib
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.disk import partial_folder, read_record, write_record
from cellwall.store.home import Home

FORMAT = 1
_RECORD, _PINS = "shared.json", "pins"
_LINK = "shared"  # In a user's state folder.
_PIN, _ORIGINAL = ".pin", ".original"  # Links in a borrowed folder.


def follow(home: Home, folder: str | None) -> None:
    """Has the state folder name the policy's store, for all that works on it later."""
    link = home.common.path / _LINK
    if (os.readlink(link) if link.is_symlink() else None) != folder:
        link.unlink(missing_ok=True)
        with suppress(FileExistsError):
            if folder is not None and home.common.locks:
                link.symlink_to(folder)


def store_of(home: Home) -> Home | None:
    with suppress(OSError, ValueError):
        read_record((path := Path(os.readlink(home.common.path / _LINK))) / _RECORD, FORMAT)
        return None if path.samefile(home.common.path) else Home(path)
    return None


def borrow(home: Home, original: Path, place: Path, is_offered: Callable[[], bool] = lambda: True) -> bool:
    """Gives whether `place` exists now. `is_offered` is asked once pinned, as a clean-up may have begun."""
    if place.exists():
        return True
    whose = hashlib.sha256(os.fsencode(f"{os.getuid()} {place}")).hexdigest()[:16]
    pin = original.parents[1] / _PINS / f"{original.name}@{whose}"
    with suppress(OSError), partial_folder(home) as partial:
        names = os.listdir(original)
        os.close(os.open(pin, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600))
        if pin.lstat().st_uid == os.getuid() and is_offered():
            (draft := partial / "borrowed").mkdir()
            for name, target in {
                **{each: original / each for each in names},
                _PIN: pin,
                _ORIGINAL: original,
            }.items():
                (draft / name).symlink_to(target)
            draft.rename(place)
    return place.exists()


def is_borrowed(folder: Path) -> bool:
    return (folder / _PIN).is_symlink()


def original_of(folder: Path) -> Path:
    """The folder itself, unless it is borrowed."""
    return (folder / _ORIGINAL).readlink() if is_borrowed(folder) else folder


def give_back(folder: Path) -> None:
    """For a folder that is being removed."""
    with suppress(OSError):
        (folder / _PIN).readlink().unlink()


def pinned(home: Home) -> set[str]:
    """What users have borrowed, if this is a shared store."""
    if not is_store(home):
        return set()
    return {name.partition("@")[0] for name in os.listdir(home.path / _PINS)}


def is_store(home: Home) -> bool:
    return (home.path / _RECORD).exists()


def for_user(template: Path, uid: int) -> Path:
    """A template holds an interpreter's hash seed, so each user is given another."""
    return template.with_name(f"{template.name}.{uid}")


def open_store(folder: Path) -> Home:
    """For its administrator. It is made if need be."""

    def refusal(why: str) -> SandboxError:
        return SandboxError(ErrorCode.INVALID_ARGUMENT, f"{folder} cannot be the shared store: {why}.")

    try:
        folder.mkdir(mode=0o755, parents=True, exist_ok=True)
        for each in (folder, *folder.parents):
            status = each.stat()
            is_open = status.st_mode & 0o022 and not (status.st_mode & stat.S_ISVTX and each != folder)
            if is_open or status.st_uid not in (0, os.getuid()):
                raise refusal(f"others can write to {each}, and so could change what everybody runs")
            if each != folder and not status.st_mode & stat.S_IXOTH:
                raise refusal(f"other users cannot enter {each}")
        if not is_store(Home(folder)) and set(os.listdir(folder)) - {_PINS}:
            raise refusal("it has other files in it")
        (folder / _PINS).mkdir(exist_ok=True)
        (folder / _PINS).chmod(0o1733)
        write_record(folder / _RECORD, FORMAT, {})
        (folder / _RECORD).chmod(0o644)
    except OSError as error:
        raise refusal(str(error.strerror).lower()) from None
    return Home(folder)


def publish(store: Home) -> None:
    """Lets every user read it, and none write."""
    for folder in (store.runtimes, store.images, store.environments, store.libraries):
        for top, _, files in os.walk(folder):
            for path in (top, *(f"{top}/{each}" for each in files)):
                if not stat.S_ISLNK(mode := os.lstat(path).st_mode):
                    wanted = stat.S_IMODE(mode) & 0o755 | 0o444 | (0o111 if mode & stat.S_IXUSR else 0)
                    if wanted != stat.S_IMODE(mode):
                        os.chmod(path, wanted)
    for folder in (store.templates, store.path):
        folder.chmod(0o755)


def hand_over(template: Path, uid: int) -> None:
    """Only that user can read its files, and the folder stays the administrator's."""
    for path in template.iterdir():
        path.chmod(0o400)
        os.chown(path, uid, -1)
    template.chmod(0o755)
    template.rename(for_user(template, uid))
