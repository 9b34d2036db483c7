"""The helper in the session host. It offers files, processes and tmux, and decides nothing."""
