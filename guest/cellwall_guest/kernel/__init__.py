"""What runs inside the user's interpreter."""
