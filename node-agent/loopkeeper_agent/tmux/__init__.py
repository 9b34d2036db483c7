"""The only code in the agent that speaks tmux."""
