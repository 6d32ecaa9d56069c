"""From a spec, through features and probes, to stored results."""
