"""The chat agent and its turns."""
