"""Ragged arrays, packed names and other plain data structures, with the kernels that work on them."""
