"""Files and frames, turned into chunks of baskets."""
