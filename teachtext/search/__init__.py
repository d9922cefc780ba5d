"""Rank the videos of a dataset for a sentence."""
