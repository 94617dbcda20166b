"""What differs when there are several gateways and workers. It needs the `cluster` extra."""
