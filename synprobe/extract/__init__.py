"""From a Hugging Face model and sentences to hidden states."""
