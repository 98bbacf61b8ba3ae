"""Projecting baskets, searching them and counting candidates."""
