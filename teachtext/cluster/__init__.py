"""Where work runs: in this process, or on Dask workers here, on a scheduler or on SLURM. And what a task sees."""
