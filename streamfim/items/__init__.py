"""Item names, their numbers and their counts."""
