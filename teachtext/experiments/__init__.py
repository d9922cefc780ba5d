"""Runs: planning them with their teachers, seeds, recipes and sweeps, and scoring them."""
