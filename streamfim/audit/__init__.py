"""Judges a reading by what the whole input gave. Nothing here reads a file or knows a command."""
