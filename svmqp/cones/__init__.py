"""General cone programs: compile, refine, certify and dualize."""
