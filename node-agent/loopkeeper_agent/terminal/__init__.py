"""What runs beside the agent, without its token: the web terminal, and the readers of session directories."""
