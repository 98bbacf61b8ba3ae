"""The profile of a run, as JSON and as a page."""
