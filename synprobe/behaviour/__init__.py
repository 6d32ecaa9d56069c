"""What a model does with text: surprisal, minimal pairs, and how erasure changes them."""
