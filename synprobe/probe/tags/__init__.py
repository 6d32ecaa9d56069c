"""Probes for parts of speech and morphological features: the linear classifier, on tags."""
