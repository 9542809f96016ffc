"""Adapters for agent frameworks. Each needs its framework, which the extra of its name installs."""
