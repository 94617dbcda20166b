"""The same tables on Postgres, for several machines. It needs the `cluster` extra."""
