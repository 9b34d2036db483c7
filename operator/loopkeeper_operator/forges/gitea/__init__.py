"""Gitea: its REST API, its webhooks, and polling. docs/gitea.md has what differs from GitHub."""
