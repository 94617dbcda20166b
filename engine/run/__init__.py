"""A run: plan, execute, verify, repeat, compose."""
