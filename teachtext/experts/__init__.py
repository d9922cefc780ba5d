"""Frozen video and sound encoders."""
