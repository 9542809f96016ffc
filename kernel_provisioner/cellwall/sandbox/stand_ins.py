"""A folder with a stand-in for each program on the host's PATH, so that running one asks for it."""

import os
from contextlib import suppress

from cellwall.model import tools
from cellwall.store.disk import partial_folder
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall_guest.protocol import paths

_SCRIPT = f'#!/bin/sh\nexec {paths.PROGRAM}/bin/python -ES {paths.PROGRAM}/start.py tool "${{0##*/}}" "$@"\n'


def stand_ins(home: Home) -> str | None:
    """None if it cannot be made."""
    with suppress(OSError):
        searched = [each for each in tools.searched_folders() if os.access(each, os.R_OK)]
        folder = home.offered / key_of(_SCRIPT, [(each, os.stat(each).st_mtime_ns) for each in searched])
        if not folder.exists():
            found = (entry for each in searched for entry in os.scandir(each) if tools.is_offered(entry.name))
            with partial_folder(home) as partial:
                (draft := partial / "draft").mkdir()
                (script := partial / "script").write_text(_SCRIPT)
                script.chmod(0o555)
                for name in {each.name for each in found if each.is_file() and os.access(each, os.X_OK)}:
                    os.link(script, draft / name)
                with suppress(OSError):  # Another start has made it meanwhile.
                    draft.rename(folder)
        os.utime(folder)
        return str(folder)
    return None
