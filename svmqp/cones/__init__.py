"""General cone programs: compile, refine and certify."""
