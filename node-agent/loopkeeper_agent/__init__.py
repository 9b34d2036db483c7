"""The node agent and the programs that run beside it."""
