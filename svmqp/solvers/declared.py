from svmqp.pipeline.declared import attempt_declared as attempt_declared  # TEMP

hand_over = lambda problem, attempt, budget: attempt  # noqa: E731  # TEMP
