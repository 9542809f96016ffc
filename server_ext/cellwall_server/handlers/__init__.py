"""The request handlers, which routes.py lists."""
