"""Video decoding and frozen video encoders."""
