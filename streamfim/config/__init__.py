"""The one definition of a job, and its YAML form."""
