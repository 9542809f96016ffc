"""A kernel's life across its sandboxes: its state, its queue of cells, saving and restoring.

`assembly` builds the parts, and `routine` says when each is called. pyproject.toml has the order of the
folders' imports.

A session's settings are frozen, except its `Limits`, which a grant can raise. Notices and wishes wait in its
`Mailbox` for the next cell. Its tasks belong to the supervisor's `Tasks`, which logs a failure and ends them
all at shutdown. What only old stored data needs is in a module named `legacy`, one for each layer.
"""
