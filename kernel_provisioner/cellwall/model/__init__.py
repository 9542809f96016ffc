"""Settings, errors and other values that every layer shares."""
