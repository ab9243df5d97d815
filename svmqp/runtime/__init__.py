"""What a solve may spend: time, memory and threads."""

from svmqp.runtime.budget import DEFAULT_MEMORY as DEFAULT_MEMORY
from svmqp.runtime.budget import Budget as Budget
from svmqp.runtime.threads import own_threads as own_threads
from svmqp.runtime.threads import spread as spread
from svmqp.runtime.threads import worker_count as worker_count
