"""Getting each message to the harness once and in order."""
