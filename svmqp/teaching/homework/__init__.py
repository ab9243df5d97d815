"""Drawing problems to set, and marking the answers."""
