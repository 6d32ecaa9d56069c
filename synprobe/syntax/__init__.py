"""Trees, their files, their encodings and their scores."""
