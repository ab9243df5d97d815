from svmqp.gram.held import WILD_LENGTH as WILD_LENGTH  # TEMP
from svmqp.gram.held import FeatureGram as FeatureGram  # TEMP
