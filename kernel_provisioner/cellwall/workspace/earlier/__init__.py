"""Earlier states of a sandbox's files: what a checkpoint keeps of them, and what an undo takes back."""
