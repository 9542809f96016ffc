"""What Cellwall itself shows, under a cell or in a terminal."""
