"""A session's files: its checkout, what prepares that for work, and its transcript."""
