from svmqp.kernels.base import BYTES_A_FEATURE as BYTES_A_FEATURE  # TEMP
from svmqp.kernels.base import CHEAP_FEATURES as CHEAP_FEATURES  # TEMP
from svmqp.kernels.base import LIFTED_FEATURES as LIFTED_FEATURES  # TEMP
from svmqp.kernels.base import can_lift as can_lift  # TEMP
