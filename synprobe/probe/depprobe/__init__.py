"""DepProbe (Müller-Eberstein et al. 2022): the structural map, and a classifier of relations."""
