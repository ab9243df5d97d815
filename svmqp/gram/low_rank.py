from svmqp.gram.cholesky import fill_factor as fill_factor  # TEMP
