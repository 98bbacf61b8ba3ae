"""Result objects and their writers."""
