"""What Purser remembers: two curated files, a searchable past, and an optional Memory Gateway."""
