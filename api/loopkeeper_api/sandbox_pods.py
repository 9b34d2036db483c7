"""What the agent and the operator agree on about a sandbox's pod.

The operator makes it, so that no node has the right to. An agent asks for one by writing RUN/pods/DIRECTORY/start,
the script that the pod runs, and by listing the directory in its Lease.
"""

from loopkeeper_api.runtime.settings import setting

ORDERS = "pods"  # in the run directory
START = "start"
WAITING_FOR_POD = "WaitingForPod"  # a reason, in the Scheduled condition and in observed.waiting

# What a pod mounts of its session's directory. The chart's admission policy has the same lists.
WRITABLE = ("home", "workspace", "exchange")
READABLE = ("sandbox",)
CACHES = "caches"


def enabled() -> bool:
    """The chart says so. Embedded mode has no kubelet."""
    return setting("SANDBOX_PODS") == "true"
