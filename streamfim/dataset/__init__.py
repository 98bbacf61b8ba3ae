"""The encoded baskets, their dictionaries and their columns; and how a value becomes an item."""
