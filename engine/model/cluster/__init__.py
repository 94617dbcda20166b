"""The breakers and throttles that the processes of a cluster share."""
