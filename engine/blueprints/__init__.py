"""Blueprints: the named, versioned settings that runs start from."""
