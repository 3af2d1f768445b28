"""What a case finds, and the goals that it is held to."""

from msgspec import Struct

HEADRACE = "Headrace"
# "Level with" a peer allows for this much noise.
LEVEL = 1.1


class Timing(Struct):
    seconds: float = 0
    mib: float | None = None
    runs: int = 1
    # Why there is no figure: the process failed, or its output was wrong.
    error: str = ""


class Goal(Struct):
    text: str
    found: str
    met: bool


class Result(Struct):
    title: str
    timings: dict[str, Timing]
    goals: list[Goal] = []
    note: str = ""
    # False where the other timings are a lower bound, not other tools that do the job.
    has_peers: bool = True

    def nearest_peer(self) -> tuple[str, float] | None:
        """The fastest peer, and Headrace's time divided by its time."""
        times = {name: timing.seconds for name, timing in self.timings.items() if not timing.error}
        ours = times.pop(HEADRACE, None)
        if not (self.has_peers and ours and times):
            return None
        peer = min(times, key=times.__getitem__)
        return peer, ours / times[peer]

    def time_within(self, factor: float, *peers: str) -> "Result":
        """Against the fastest of the peers."""
        return self._against(f"within {factor:g}x the time of", factor, peers)

    def faster(self, factor: float, *peers: str) -> "Result":
        return self._against(f"{factor:g}x the speed of", 1 / factor, peers)

    def memory_under(self, mib: int) -> "Result":
        ours = self.timings[HEADRACE]
        found = "not measured" if ours.mib is None else f"{ours.mib:.0f} MiB"
        return self.goal(f"under {mib} MiB", found, ours.mib is not None and ours.mib < mib)

    def goal(self, text: str, found: str, met: bool) -> "Result":
        self.goals.append(Goal(text, found, met))
        return self

    def _against(self, words: str, most: float, peers: tuple[str, ...]) -> "Result":
        text = f"{words} {'the faster of ' if len(peers) > 1 else ''}{' and '.join(peers)}"
        if any(self.timings[name].error for name in (HEADRACE, *peers)):
            return self.goal(text, "not measured", False)
        ratio = self.timings[HEADRACE].seconds / min(self.timings[name].seconds for name in peers)
        return self.goal(text, f"{ratio if most >= 1 else 1 / ratio:.2f}x", ratio <= most)
