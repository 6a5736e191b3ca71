"""Ray actors. The driver is the source, and each message is a call of a sink's method."""

from collections import deque
from typing import Any

import ray
from work import WORKS, answer, rate, timed


@ray.remote(num_cpus=0)
class Sink:
    def take(self, content: Any, conversation: str = "") -> int:
        return 1


def measure(name: str) -> float:
    work = WORKS[name]
    sinks, content = [Sink.remote() for _ in range(work.receivers)], work.content()

    def send(count: int) -> None:
        answers = deque(maxlen=work.in_flight or work.receivers)
        for n in range(count):
            if work.in_flight and len(answers) == work.in_flight:
                ray.get(answers.popleft())
            if work.record:
                answers.append(sinks[n % len(sinks)].take.remote(work.content(n), f"deal-{n}"))
            else:
                answers.extend(sink.take.remote(content) for sink in sinks)
        ray.get(list(answers))  # An actor takes its calls in order.

    return rate(lambda count: timed(lambda: send(count)), work)


if __name__ == "__main__":
    ray.init(include_dashboard=False, log_to_driver=False, _node_ip_address="127.0.0.1")
    answer(measure)
    ray.shutdown()
