"""Requests that wait for a person, and the grants in force.

The host learns what a cell wants from the attempt, and each way of learning ends in `Waiting.wanted`:

- The file server sees a look-up or a listing in the project, and does not answer it. gVisor may then block
  the agent too, so its deadlines stand still.
- The agent's resolver sees a host's name, and an address that curl or wget is given, and waits for `Decided`.
- A program's stand-in, last on PATH, waits for the `AskDesk`. So does Python, for a variable or a path
  elsewhere.
- The `PackageDesk` sees `pip install`, and does not answer it.
- The host measures memory, and has the agent stop every process.

A page makes itself known with a `comm_info_request`. The server sends another in its name when its WebSocket
closes.
"""
