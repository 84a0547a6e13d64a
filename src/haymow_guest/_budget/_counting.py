"""Learning how a provider counts, from pairs of our estimate of a request and its count."""

_LEAST_RATIO, _MOST_RATIO = 0.5, 3.0
# One count cannot tell a ratio from tools that we were not shown. So the first guess at the ratio
# is kept within these bounds, and weighs only as much as this many tokens of later growth.
_FIRST_RATIOS, _FIRST_WEIGHT = (0.9, 1.2), 100
_DENSEST_TOKENIZER = 1.7
_FADING = 0.97  # What is left of earlier growth's weight after each call.
# Text that no count has covered may be denser than the average so far, by this factor.
_CAUTION = 1.1


class Counter:
    """One model's count, as a line through its latest count.

    Some providers also count a turn's thinking, which we may not see, until the turn is over. What
    a count within a turn has above the line is taken for that, if doing so has predicted better.
    """

    def __init__(self, estimate: int, counted: int) -> None:
        self.estimate, self.counted = estimate, counted
        self.overhead = max(counted - estimate, 0)  # The first count's, as for hosted tools.
        least, most = _FIRST_RATIOS
        self._estimated_growth = float(_FIRST_WEIGHT)
        self._counted_growth = _FIRST_WEIGHT * min(max(counted / estimate, least), most)
        self._thinking = 0.0  # Of the turn in progress.
        self._usual_thinking = 0.0  # What one more call within a turn adds.
        self._evidence = 0.0  # By how many tokens it has helped to expect that the thinking goes.
        self._doubted: Counter | None = None
        self.is_confirmed = False  # Whether a second count has agreed with the first.

    @property
    def ratio(self) -> float:
        """How many of the provider's tokens one more of ours is."""
        return min(max(self._counted_growth / self._estimated_growth, _LEAST_RATIO), _MOST_RATIO)

    def tokens(self, estimate: int, *, is_new_turn: bool) -> int:
        """What the provider would count for a request of this estimate."""
        thinking = -self._thinking if is_new_turn else self._usual_thinking
        return round(self._line(estimate) + (thinking if self._evidence >= 0 else 0))

    def estimate_within(self, tokens: float) -> int:
        """The largest estimate for which the provider is unlikely to count more than `tokens`."""
        steepest = max(self.ratio, min(self.counted / self.estimate, _DENSEST_TOKENIZER)) * _CAUTION
        slope = steepest if tokens > self.counted else self._slope_below()
        return int(self.estimate + (tokens - self.counted) / slope)

    def _line(self, estimate: int) -> float:
        slope = self.ratio if estimate > self.estimate else self._slope_below()
        return self.counted + slope * (estimate - self.estimate)

    def _slope_below(self) -> float:
        """No steeper than would bring an empty request to no tokens."""
        return min(self.ratio, self.counted / self.estimate)

    def updated(self, estimate: int, counted: int, *, is_new_turn: bool) -> "Counter":
        """Take a count. One that is far from what was expected waits for the next to confirm it."""
        if not self.expects(estimate, counted):
            if self._doubted and self._doubted.expects(estimate, counted):
                return self._doubted.updated(estimate, counted, is_new_turn=is_new_turn)
            self._doubted = Counter(estimate, counted)
            return self
        growth, change = estimate - self.estimate, float(counted - self.counted)
        above_line = counted - self._line(estimate)
        if is_new_turn:
            self._evidence += abs(above_line) - abs(above_line + self._thinking)
            change += self._thinking if self._evidence >= 0 else 0
        if is_new_turn or growth <= 0:  # An edit takes the thinking out too.
            self._thinking = 0
        else:
            self._thinking = max(self._thinking + above_line, 0)
            self._usual_thinking += (max(above_line, 0) - self._usual_thinking) / 8
        if growth and (is_new_turn or abs(above_line) < 30 + abs(growth) / 4):
            ratio = min(max(change / growth, _LEAST_RATIO), _MOST_RATIO)
            self._estimated_growth = self._estimated_growth * _FADING + abs(growth)
            self._counted_growth = self._counted_growth * _FADING + abs(growth) * ratio
        self.estimate, self.counted, self._doubted = estimate, counted, None
        self.is_confirmed = True
        return self

    def expects(self, estimate: int, counted: int) -> bool:
        line = self._line(estimate)
        return (
            abs(counted - line) <= 100 + line / 4 + abs(estimate - self.estimate) + self._thinking
        )
