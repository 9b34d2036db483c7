"""What the long-running programs share: the Kubernetes client, caches, queues, logs."""
