"""Embedded mode: a whole loopkeeper for one user on one machine."""
