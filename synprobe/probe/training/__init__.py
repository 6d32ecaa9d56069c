"""The ways of fitting that families share."""
