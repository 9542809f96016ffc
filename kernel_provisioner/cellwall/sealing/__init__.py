"""Turns a Python environment into a read-only image. Only run when the environment has changed."""
