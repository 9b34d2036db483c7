"""What a session may do on GitHub."""
