from svmqp.cones.expressions import require_convex as require_convex  # TEMP
