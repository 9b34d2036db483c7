"""The board: the pages that `kubectl loop web` serves, with the user's own access to the cluster."""
