"""Counting steers: the notices by which wardn tells an agent to change course."""

from collections import Counter, defaultdict

from wardn.guards.repeats import Repeats


class Steering:
    """How often each agent has been steered since its person last spoke, and what it keeps failing at."""

    def __init__(self) -> None:
        self.repeats: defaultdict[str, Repeats] = defaultdict(Repeats)
        self.used: Counter[str] = Counter()
        self.told_of_masking: set[str] = set()

    def spend(self, agent: str, budget: int) -> bool:
        if self.used[agent] >= budget:
            return False
        self.used[agent] += 1
        return True

    def reset(self, agent: str) -> None:
        self.repeats.pop(agent, None)
        self.used.pop(agent, None)
