"""The one standard dual and its mathematics. This layer knows no model."""
