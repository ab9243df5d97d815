from svmqp.gram.held import CachedGram as CachedGram  # TEMP
