"""Codex: its adapter, and the bridge that the adapter runs it with."""
