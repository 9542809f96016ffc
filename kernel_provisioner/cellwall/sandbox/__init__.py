"""One live sandbox: how it is started, and how the host talks to it."""
