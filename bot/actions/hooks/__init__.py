"""Webhooks: taking deliveries in, and starting runs for them."""
