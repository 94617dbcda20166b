"""What decides which process advances a job, and when."""
