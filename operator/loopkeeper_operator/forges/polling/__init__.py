"""Reading a forge's repositories in turn, whichever forge it is."""
