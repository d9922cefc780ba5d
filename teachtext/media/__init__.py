"""Video and sound files: decoding for the encoders, thumbnails and playback."""
