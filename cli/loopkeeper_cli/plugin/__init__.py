"""The commands of `kubectl loop`: a thin layer over the user's own kubectl, and so their kubeconfig and RBAC."""
