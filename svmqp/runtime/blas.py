from svmqp.runtime.threads import call_blas as call  # noqa: F401  # TEMP
