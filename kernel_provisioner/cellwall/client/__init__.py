"""Finds, starts and calls supervisors. Front ends reach a supervisor only through this package."""
