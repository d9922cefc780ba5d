"""The content-addressed Zarr cache of features."""
