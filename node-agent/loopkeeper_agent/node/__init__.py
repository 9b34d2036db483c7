"""What the agent does for its node as a whole."""
