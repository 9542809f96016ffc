"""What belongs to a notebook or a project: who it is, its artifacts, its grants and its stored values."""
