"""The code that knows a forge's API and webhooks."""
