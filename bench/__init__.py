"""Speed and memory. Each module's `run` measures, and `python -m bench` prints."""
