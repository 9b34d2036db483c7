"""`kubectl loop` and `loopkeeper`, which are one program."""
