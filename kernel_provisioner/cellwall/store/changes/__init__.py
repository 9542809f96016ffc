"""Pending changes, and the record of those that were applied."""
