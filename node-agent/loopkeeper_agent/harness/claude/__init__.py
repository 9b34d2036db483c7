"""Claude Code. Its status file and transcript are undocumented: tests pin the version."""
