"""The terminal that Purser was started in."""
