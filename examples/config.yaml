# For `loopkeeper local up --config`, or under `config:` in the chart's values.
# docs/reference/config.md has every key.
defaultHarness: claude
isolation: sandbox
maxSessionsPerNode: 8
idle:
  suspendAfter: 30m
retention:
  stopHarnessAfter: 1h30m
  deleteAfter: 30d
webTerminal:
  enabled: true
github:
  repositories: [octo/repo]
  authorizedUsers: [octocat]
