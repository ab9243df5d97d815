from svmqp.analysis.fitted.parts import multipliers as multipliers  # TEMP
