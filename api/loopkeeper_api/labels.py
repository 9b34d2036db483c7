"""The API group, and the labels and annotations that loopkeeper's parts agree on."""

GROUP = "loopkeeper.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

COMPONENT = f"{GROUP}/component"  # label; "node-agent" on an agent's Lease
SOURCE = f"{GROUP}/source"  # label; the forge, on messages that count against its maxMessagesPerHour

RESTARTED_AT = f"{GROUP}/restartedAt"  # on a session: a new value restarts the harness
INTERRUPTED_AT = f"{GROUP}/interruptedAt"  # on a session: a new value ends the running turn
FRESH_AT = f"{GROUP}/freshAt"  # on a session: a new value starts a new conversation in the same workspace
TITLE = f"{GROUP}/title"  # on a session: its item's title, which the operator copies into the status
PULL_REQUEST = f"{GROUP}/pullRequest"  # on a session: a PullRequest as JSON, likewise
BRANCH = f"{GROUP}/branch"  # on a session: its pull request's head branch, where that is known
CO_AUTHOR = f"{GROUP}/coAuthor"  # on a session: whoever started it on the forge, like `octocat <ADDRESS>`
LOOK_UP = f"{GROUP}/lookUp"  # on a session: "false" if its first message is not to get the item and its discussion
MOVED_TO = f"{GROUP}/movedTo"  # on a session: what its item is called since a rename or a transfer

# The ConfigMap in which each forge's poller keeps its place, its login and what it reaches.
POLLER_MAPS = {"github": "loopkeeper-poller", "gitea": "loopkeeper-gitea-poller"}

# On an agent's Lease.
NODE = f"{GROUP}/node"
READY = f"{GROUP}/ready"
ACTIVE = f"{GROUP}/active"
STORED = f"{GROUP}/stored"
PODS = f"{GROUP}/pods"  # the session directories for which it wants a sandbox's pod
LOCAL_DIR = f"{GROUP}/local-dir"
