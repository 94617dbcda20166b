"""The one metered way to a model."""
