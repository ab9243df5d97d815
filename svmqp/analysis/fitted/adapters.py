from svmqp.analysis.fitted.reading import SolvedPart as SolvedPart  # TEMP
