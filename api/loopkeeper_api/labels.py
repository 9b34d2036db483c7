"""The API group, and the labels and annotations that loopkeeper's parts agree on."""

GROUP = "loopkeeper.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

COMPONENT = f"{GROUP}/component"  # label; "node-agent" on an agent's Lease
SOURCE = f"{GROUP}/source"  # label; "github" on messages that count against github.maxMessagesPerHour

RESTARTED_AT = f"{GROUP}/restartedAt"  # on a session: a new value restarts the harness
BRANCH = f"{GROUP}/branch"  # on a session: its pull request's head branch, where that is known

# On an agent's Lease.
NODE = f"{GROUP}/node"
READY = f"{GROUP}/ready"
ACTIVE = f"{GROUP}/active"
STORED = f"{GROUP}/stored"
LOCAL_DIR = f"{GROUP}/local-dir"
