"""Messages on their way out: stored before they are sent, and sent at a pace that the platform allows."""
