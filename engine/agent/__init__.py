"""The one step loop, which serves every stage, sub-agent and conversation."""
