"""The metrics of the operator's GitHub side. The receiver keeps its own."""

from prometheus_client import Counter, Gauge

REQUESTS = Counter("loopkeeper_github_requests", "Requests to GitHub; code 0 is no answer.", ["code"])
RATE_LIMIT = Gauge("loopkeeper_github_rate_limit", "Requests that GitHub allows in an hour.", ["account"])
RATE_REMAINING = Gauge("loopkeeper_github_rate_limit_remaining", "Requests left until the next reset.", ["account"])
POLLS = Counter("loopkeeper_github_polls", "Polls of one repository.", ["outcome"])
