"""What 0.1.0 pickled, in today's fields. Nothing is solved again."""
