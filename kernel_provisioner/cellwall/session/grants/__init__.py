"""Requests that wait for a person, and the grants in force."""
