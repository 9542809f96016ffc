"""Runs the user's IPython profile, as a stock kernel does when it starts."""

import glob
import os
from typing import Any

from traitlets.config import Config

_has_run = False


def run(app: Any, profile: str) -> None:
    """Only what concerns the shell is taken from the configuration. The kernel's own is the sandbox's."""
    global _has_run
    if _has_run:
        return
    _has_run = True
    config = Config()
    for name in ("ipython_config", "ipython_kernel_config"):
        for each, _ in app._load_config_files(name, [profile], app.log):
            config.merge(each)
    own = Config()
    for section in ("InteractiveShellApp", "IPKernelApp"):
        own.merge(config.pop(section, Config()))
    for section in ("Session", "HistoryManager", "Kernel", "IPythonKernel"):
        config.pop(section, None)
    app.shell.update_config(config)
    for each in app.shell.configurables:
        if each is not app.shell and hasattr(each, "update_config"):
            each.update_config(config)
    app.extensions, app.default_extensions = _listed(own, "extensions"), []
    app.exec_lines, app.exec_files = _listed(own, "exec_lines"), _listed(own, "exec_files")
    if isinstance(backend := own.get("matplotlib"), str):
        app.shell.enable_matplotlib(backend)
    before = set(app.shell.user_ns)
    app.init_extensions()
    for path in sorted(each for suffix in ("py", "ipy") for each in _startup_files(profile, suffix)):
        try:
            app._exec_file(path)
        except Exception:
            app.shell.showtraceback()
    app._run_exec_lines()
    app._run_exec_files()
    app.shell.user_ns_hidden.update(
        {name: app.shell.user_ns[name] for name in app.shell.user_ns.keys() - before}
    )


def _startup_files(profile: str, suffix: str) -> list[str]:
    return glob.glob(os.path.join(glob.escape(profile), "startup", f"*.{suffix}"))


def _listed(config: Config, name: str) -> list[str]:
    """`c.InteractiveShellApp.extensions.append(…)` leaves a value that has yet to be worked out."""
    value = config.get(name, [])
    return list(value.get_value([]) if hasattr(value, "get_value") else value)
