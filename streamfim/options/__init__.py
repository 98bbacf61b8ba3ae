"""Every option, defined once."""
