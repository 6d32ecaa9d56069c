"""The ways of fitting that families share."""

# Part of the key of every result that uses `logistic.py`. Raise it when a change alters the fits.
LOGISTIC_ALGORITHM = 2
