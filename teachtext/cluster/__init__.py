"""Where work runs: Dask on this machine, on a scheduler or on SLURM, and what a task sees of its worker."""
