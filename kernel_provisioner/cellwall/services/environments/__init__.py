"""Makes a project's own environment from its files, which are hostile. The host runs none of its code."""
