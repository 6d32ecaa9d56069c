"""Linear probes: a tree as one label a word, and a classifier of each word's vector."""
