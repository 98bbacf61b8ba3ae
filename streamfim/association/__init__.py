"""Association rules, and what is built on them."""
