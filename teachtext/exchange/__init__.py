"""Features into and out of the cache: HDF5, NumPy files and the published archives."""

from teachtext.exchange.exporting import export_features
from teachtext.exchange.importing import Options, import_features

__all__ = ["Options", "export_features", "import_features"]
