"""Executing a plan on Dask workers."""
