"""Permutation p-values of single features: counted, approximated by a saddlepoint, or sampled."""
