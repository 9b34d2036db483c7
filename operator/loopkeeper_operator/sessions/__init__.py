"""A session's status: its phase, conditions and stage."""
