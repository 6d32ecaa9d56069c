"""Kept probes in a user's hands: load one, parse new sentences, and show the trees."""
