"""Gives a copy of an interpreter random numbers of its own."""

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.guest_json import printable
from cellwall_guest.protocol.frames import Lane

# Sent as text, so that the guest of any checkpoint can run it.
_CODE = """
import gc, os, random, sys
numpy, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
random.seed()
if numpy:
    numpy.seed()
if torch:
    torch.seed()
if "tempfile" in sys.modules:
    sys.modules["tempfile"]._name_sequence = None
for each in [*gc.get_objects(), *vars(sys.modules["__main__"]).values()]:
    if issubclass(kind := type(each), random.Random):
        each.seed()
    elif numpy and issubclass(kind, numpy.BitGenerator) and kind.__module__.startswith("numpy"):
        kind.__init__(each)
    elif torch and kind is torch.Generator:
        each.seed()
"""


async def reseed(guest: Guest) -> None:
    content = {"code": f"__import__('builtins').exec({_CODE!r}, {{}})", "silent": True}
    try:
        reply = await guest.ask(Lane.SHELL, "execute_request", content)
    except TimeoutError:
        reply = {"evalue": "the interpreter did not answer"}
    if reply.get("status") != "ok":
        message = f"The copy could not be reseeded: {printable(reply.get('evalue'))}."
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
