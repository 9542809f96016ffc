"""A kernel's life across its sandboxes: its state, its queue of cells, saving and restoring."""
