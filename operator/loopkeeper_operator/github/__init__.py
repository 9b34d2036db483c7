"""Everything that touches GitHub: the announcement, webhooks, the poller, reactions and labels."""
