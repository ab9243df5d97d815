from svmqp.gram.held import StoredGram as StoredGram  # TEMP
