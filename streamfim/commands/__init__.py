"""What each command does: one file each, which `runner` calls."""
