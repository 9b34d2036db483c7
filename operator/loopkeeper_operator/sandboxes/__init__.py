"""The pod that a sandboxed session runs in: when there is one, and what it is made of."""
