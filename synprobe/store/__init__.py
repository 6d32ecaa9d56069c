"""Caches, results and the workspace that holds them."""
