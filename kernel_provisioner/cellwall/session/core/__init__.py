"""The session's state, its present guest, and the messages that pass between that and the clients."""
