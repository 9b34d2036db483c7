"""A sandbox's only way out: it signs requests with the real keys, and refuses what the policy does not allow."""
