"""GitHub: its REST API, its webhooks, and polling."""
