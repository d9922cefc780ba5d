"""Ranks, retrieval metrics, hubness correction and the interval of a difference."""
