"""The plans: which passes run, with which count store."""
