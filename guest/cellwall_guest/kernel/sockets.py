"""Has Python's sockets ask the agent for a destination, so that a refusal can name it, port and all.

Other programs find the same aliases through the agent's resolver. The sandbox is what refuses.
"""

import _socket
import errno
import functools
import ipaddress
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cellwall_guest.kernel.callers import is_own_code
from cellwall_guest.kernel.notes import has_children
from cellwall_guest.protocol import outside, paths

_OWN_NAMES = ("", "localhost", paths.HOSTNAME, "<broadcast>")
# They connect only to where they are told to.
_CLIENTS = {*sys.stdlib_module_names, "requests", "urllib3", "httpx", "httpcore", "pandas", "fsspec"}
_KERNELS_OWN = ("ipykernel", "IPython", "cellwall_guest", "tqdm")
_REMEMBERED_FOR = 2.0
_PATIENCE = 30
_HUB_OFFLINE, _OFF = outside.HUB_SWITCH, outside.HUB_IS_OFF
_aliases: dict[str, tuple[str, float]] = {}


def _refusal(destination: str) -> str:
    return f"this kernel runs in a Cellwall sandbox, which has no network access to {destination}"


def ask_for(host: str, port: int, question: bytes = outside.ASK) -> str:
    """The alias, or nothing if the destination is not open."""
    destination = outside.join(host, port)
    alias, until = _aliases.get(destination, ("", 0))
    if until > time.monotonic():
        return alias
    asker = _socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        asker.settimeout(None if question == outside.ASK else _PATIENCE)
        asker.sendto(question + destination.encode(), outside.RESOLVER)
        if alias := asker.recv(64)[1:].decode():
            _aliases[destination] = alias, time.monotonic() + _REMEMBERED_FOR
    finally:
        asker.close()
    return alias


def address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError, OSError):
        if ":" not in host:
            return ipaddress.IPv4Address(socket.inet_aton(host))
        return (found := ipaddress.IPv6Address(host)).ipv4_mapped or found
    return None


def _foreign_name(host: object) -> str | None:
    text = host.decode("ascii", "replace") if isinstance(host, bytes) else host
    if not isinstance(text, str) or text.lower().rstrip(".") in _OWN_NAMES or address_of(text):
        return None
    return text.encode("idna").decode().lower().rstrip(".")


def _port(service: object) -> int:
    text = service.decode() if isinstance(service, bytes) else str(service or 0)
    with suppress(OSError):
        return int(text) if text.isdigit() else socket.getservbyname(text)
    return 0


def _alias_or_refusal(name: str, port: int) -> str:
    if not (alias := ask_for(name, port)):
        why = f"Name or service not known ({_refusal(outside.join(name, port))})"
        raise socket.gaierror(socket.EAI_NONAME, why)
    return alias


def _asking_first(look_up: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(look_up)
    def by_name(host: Any) -> Any:
        if name := _foreign_name(host):
            _alias_or_refusal(name, 0)
        return look_up(host)

    return by_name


def _getaddrinfo(look_up: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(look_up)
    def getaddrinfo(
        host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
    ) -> Any:
        if not flags & socket.AI_NUMERICHOST and (name := _foreign_name(host)):
            host = _alias_or_refusal(name, _port(port))
        # With loopback alone, that flag would rule out every address.
        return look_up(host, port, family, type, proto, flags & ~socket.AI_ADDRCONFIG)

    return getaddrinfo


def _routed(sock: socket.socket, target: Any) -> Any:
    """The address to connect to in place of `target`."""
    is_tcp = sock.family in (socket.AF_INET, socket.AF_INET6) and sock.type == socket.SOCK_STREAM
    if not (is_tcp and isinstance(target, tuple) and len(target) > 1 and isinstance(target[0], str)):
        return target
    if name := _foreign_name(target[0]):
        alias = _alias_or_refusal(name, target[1])
    elif (address := address_of(target[0])) is None or address.is_unspecified:
        return target
    elif address.is_loopback:
        if address.version == 4 or not (alias := ask_for(str(address), target[1], outside.ASK_QUIETLY)):
            return target
    elif not (alias := ask_for(str(address), target[1])):
        why = _refusal(outside.join(str(address), target[1]))
        raise OSError(errno.ENETUNREACH, f"{os.strerror(errno.ENETUNREACH)} ({why})")
    return alias if sock.family == socket.AF_INET else f"::ffff:{alias}", target[1]


def _is_for_the_host() -> bool:
    """Whether a loopback port was meant: no library probes it, and no server here may be starting."""
    helpers = (getattr(each, "_target", None) or each for each in threading.enumerate()[1:])
    has_threads = any(not str(getattr(each, "__module__", "")).startswith(_KERNELS_OWN) for each in helpers)
    return not (has_threads or has_children()) and is_own_code(sys._getframe(), _CLIENTS)


def _connect_anew(sock: socket.socket, target: Any) -> None:
    """A socket that was refused cannot be used again, so another takes its number."""
    with socket.socket(sock.family) as other:
        other.settimeout(sock.gettimeout())
        _socket.socket.connect(other, (target[0], target[1]))
        os.dup2(other.fileno(), sock.fileno(), inheritable=False)


def _connect(self: socket.socket, target: Any, /) -> None:
    routed = _routed(self, target)
    try:
        return _socket.socket.connect(self, routed)
    except ConnectionRefusedError as error:
        if not isinstance(routed, tuple) or self.type != socket.SOCK_STREAM:
            raise
        host, port = str(address_of(routed[0]) or "127.0.0.1"), routed[1]
        named = next((each for each, (alias, _) in _aliases.items() if alias == host), host)
        _aliases.clear()
        is_wanted = host.startswith(outside.ALIASES) or _is_for_the_host()
        if ask_for(host, port, outside.ASK if is_wanted else outside.ASK_IN_PASSING) and is_wanted:
            return _connect_anew(self, routed)
        why = _refusal(destination := outside.join(outside.split(named)[0], port))
        if not host.startswith(outside.ALIASES):
            why = (
                f"nothing listens on {destination} in this Cellwall sandbox, and the host's is not open to it"
            )
        raise ConnectionRefusedError(error.errno, f"{error.strerror} ({why})") from None


def _connect_ex(self: socket.socket, target: Any, /) -> int:
    try:
        return _socket.socket.connect_ex(self, _routed(self, target))
    except OSError as error:
        if error.errno != errno.ENETUNREACH:
            raise
        return errno.ENETUNREACH


def install() -> None:
    with suppress(ImportError):  # An image's Python may lack ssl.
        from cellwall_guest.kernel import trust

        trust.install()
    socket.getaddrinfo = _getaddrinfo(socket.getaddrinfo)
    for name in ("gethostbyname", "gethostbyname_ex"):
        setattr(socket, name, _asking_first(getattr(socket, name)))
    for name, method in (("connect", _connect), ("connect_ex", _connect_ex)):
        setattr(socket.socket, name, method)


class HubSwitch:
    """Hugging Face's libraries are kept offline while their Hub is neither open nor to be asked for.

    They would try it for half a minute before they look in their cache.
    """

    def __init__(self) -> None:
        self._is_open = self.is_asked_for = False

    def follow(self) -> None:
        _aliases.clear()
        is_open = self.is_asked_for or bool(ask_for(outside.hub_host(os.environ), 0, outside.ASK_QUIETLY))
        # A value that the user gave stays.
        if is_open == self._is_open or os.environ.get(_HUB_OFFLINE) != (None if self._is_open else _OFF):
            return
        self._is_open = is_open
        os.environ.pop(_HUB_OFFLINE) if is_open else os.environ.update({_HUB_OFFLINE: _OFF})
        modules: dict[str, Any] = sys.modules
        for module, name in (
            ("huggingface_hub.constants", _HUB_OFFLINE),
            ("transformers.utils.hub", "_is_offline_mode"),
        ):
            if hasattr(modules.get(module), name):
                setattr(modules[module], name, not is_open)
        getattr(modules.get("huggingface_hub.utils._http"), "reset_sessions", lambda: None)()
