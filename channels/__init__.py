"""A platform in, a platform out. Nothing here knows what a run is."""
