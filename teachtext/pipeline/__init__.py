"""Stage one: plan what the cache lacks, and compute it on Dask."""
