"""Slow work on the sandbox as a whole: saves, restores, undo, sleep and endings."""
