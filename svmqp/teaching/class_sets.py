from svmqp.teaching.exercises import MOST_SHEETS as MOST_SHEETS  # TEMP
