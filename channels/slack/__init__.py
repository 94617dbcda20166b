"""Slack, by Socket Mode or by HTTP. `settings` and `manifest` load without Bolt; `channel` loads it."""
