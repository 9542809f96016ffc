"""Records clean runs, and answers the unchanged first cells of later ones from that record."""
