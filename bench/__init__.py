"""Benchmarks of streamfim beside its peers."""
