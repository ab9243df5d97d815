from svmqp.kernels.formulas import choose_kernel as choose_kernel  # TEMP
from svmqp.runtime.saving import retired_names  # TEMP

__getattr__ = retired_names(__name__)  # TEMP
