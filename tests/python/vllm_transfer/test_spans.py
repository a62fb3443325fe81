"""Which prefix can be loaded, and what the library's latencies become, without vLLM."""

import bisect
import random

import pytest

from flashstore.kv._meter import BOUNDS, observations
from flashstore.vllm._spans import Span, alignment, longest


def random_span(draw):
    size, window = draw.choice([2, 4, 6]), draw.randint(1, 20)
    return draw.choice(
        [
            Span(size),
            Span(size, needs_next_block=True),
            Span(size, lambda end: max(end - window, 0)),
            Span(size, lambda end: end - 1, is_state=True),
            Span(size, is_rebuilt=True),
        ]
    )


def test_the_longest_prefix_is_the_last_that_lacks_no_block():
    draw, nonempty = random.Random(1), 0
    for _ in range(3000):
        spans = [random_span(draw) for _ in range(draw.randint(1, 3))]
        step = alignment(spans)
        start, end = step * draw.randrange(3), draw.randrange(80)
        firsts = [(draw.choice(spans), draw.randrange(30)) for _ in range(draw.randrange(6))]
        gaps = [(span, range(first, first + draw.randrange(5))) for span, first in firsts]
        usable = [
            each
            for each in range(start + step, end + 1, step)
            if not any(set(gap) & set(span.matched(start, each)) for span, gap in gaps)
        ]
        assert max(longest(gaps, start, end, step), start) == max(usable, default=start)
        nonempty += bool(usable and usable[-1] + step <= end)
    assert nonempty > 300


@pytest.mark.parametrize("beyond", [0, 1])
def test_a_checkpoint_is_stored_once_in_the_step_that_reaches_its_end(beyond):
    span = Span(4, is_checkpointed=True, needs_next_block=bool(beyond))
    steps = [(0, 15), (15, 16), (16, 21), (21, 31), (31, 50)]
    ends = [1, 4, 5, 5, 12] if beyond else [0, 4, 4, 4, 12]
    stored = [span.stored(start, end, 16) for start, end in steps]
    assert stored == list(map(range, [0, *ends], ends))


def test_observations_keep_the_buckets_and_the_sum_of_the_times():
    draw = random.Random(1)
    for _ in range(200):
        times = [10 ** draw.uniform(-6, 1) for _ in range(draw.randint(1, 5))]
        buckets = sorted(bisect.bisect_left(BOUNDS, each) for each in times)
        made = observations([buckets.count(i) for i in range(len(BOUNDS))], sum(times))
        assert [bisect.bisect_left(BOUNDS, each) for each in made] == buckets
        assert sum(made) == pytest.approx(sum(times))
