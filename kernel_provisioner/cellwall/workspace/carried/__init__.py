"""For a guest that the host cannot serve: files are carried in before each cell, and out after it."""
