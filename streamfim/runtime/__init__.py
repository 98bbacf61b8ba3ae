"""What a pass runs on: one machine's threads, memory and scratch space."""
