"""The operator and the webhook receiver."""
