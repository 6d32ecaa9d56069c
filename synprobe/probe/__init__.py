"""Probes that train on vectors."""
