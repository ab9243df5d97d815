"""What earlier releases saved, and how it becomes today's objects. See docs/architecture.md."""
