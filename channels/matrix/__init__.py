"""Matrix, through its client-server API. Importing `settings` does not load aiohttp."""
