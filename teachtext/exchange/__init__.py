"""Features into and out of the cache: HDF5, NumPy files and the published archives."""

from teachtext.exchange.exporting import export_features
from teachtext.exchange.importing import import_features

__all__ = ["export_features", "import_features"]
