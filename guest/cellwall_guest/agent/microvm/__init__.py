"""The guest's side of a microVM."""
