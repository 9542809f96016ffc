"""What a session keeps of its past: its checkpoints, its history of cells, and its imports."""
