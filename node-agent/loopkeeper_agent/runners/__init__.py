"""The two ways to run a harness: in tmux, or one process for each message."""
