"""What an event on a forge asks for, and storing that once."""
