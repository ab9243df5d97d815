"""What a solve may spend: time, memory and threads."""

from svmqp.runtime.budget import DEFAULT_MEMORY, Budget
from svmqp.runtime.threads import own_threads, spread, worker_count

__all__ = ["DEFAULT_MEMORY", "Budget", "own_threads", "spread", "worker_count"]
