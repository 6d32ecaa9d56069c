"""What the probes share that find each word's head from pairs of words, and not from labels."""
