"""A recorded cell's files: what it depended on, and what it left."""
