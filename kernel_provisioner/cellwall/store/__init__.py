"""What Cellwall keeps on disk: images, templates, checkpoints and artifacts."""
