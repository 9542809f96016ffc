"""Saved memory as compressed pages, each stored once."""
