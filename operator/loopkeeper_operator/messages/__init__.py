"""A message's number, node and phase."""
