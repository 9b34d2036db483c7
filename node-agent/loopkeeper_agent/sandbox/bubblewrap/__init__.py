"""The back end of embedded mode: namespaces on this machine, with no root."""
