"""A whole study from one file: its jobs, and the executors that run them."""
