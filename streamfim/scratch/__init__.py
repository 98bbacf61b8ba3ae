"""Intermediate data: in memory while it fits, in files after that."""
