"""One work item on this node: its life cycle, and what is stored about it."""
