"""Fetches and builds wheels for a sandbox. The host runs none of their code."""
