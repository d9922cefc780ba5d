"""Features into and out of the cache: HDF5, NumPy files and the published archives."""

from teachtext.pipeline.exchange.exporting import export_features
from teachtext.pipeline.exchange.importing import import_features

__all__ = ["export_features", "import_features"]
