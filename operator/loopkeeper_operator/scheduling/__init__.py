"""Which nodes can be used, who has a slot, and where each session runs."""
