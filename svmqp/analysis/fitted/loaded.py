from svmqp.analysis.fitted.parts import tube_width as tube_width  # TEMP
