"""Running a session's programs apart from everything else: one interface, and its back ends."""
