"""Where ipykernel's ZeroMQ sockets listen, inside the sandbox."""

from cellwall_guest.protocol import paths
from cellwall_guest.protocol.frames import Lane

PORTS = {Lane.SHELL: 1, Lane.IOPUB: 2, Lane.STDIN: 3, Lane.CONTROL: 4}
ADDRESS = f"{paths.SOCKETS}/kernel"
DELIMITER = b"<IDS|MSG>"
# Of every request's sender. ipykernel sends an input_request to the identity that sent the cell.
IDENTITY = b"agent"
