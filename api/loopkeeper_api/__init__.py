"""The resources, names and configuration that every part of loopkeeper shares."""
