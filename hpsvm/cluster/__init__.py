"""Running tasks on local cores, MPI ranks or Dask workers. Nothing here knows about SVMs."""
