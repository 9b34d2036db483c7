"""Adapters: each knows how to start, resume, watch and speak to one kind of program."""
