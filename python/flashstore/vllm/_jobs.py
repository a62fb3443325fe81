"""What the scheduler and its ranks tell each other. It is pickled between their processes."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

from flashstore.kv import Batch, Group, Namespace, Place
from flashstore.vllm._versions import Adapter


@lru_cache(maxsize=1024)
def with_variant(namespace: Namespace, variant: str) -> Namespace:
    """A variant names the weights and the adapter, which can change while a server runs."""
    return replace(namespace, weights=variant)


def indices_at(batch: Batch, place: Place) -> list[int]:
    return [index for run in batch.runs(place) for index in run]


@dataclass(frozen=True)
class Rank:
    """Introduces a rank to the scheduler."""

    namespace: Namespace
    groups: tuple[Group, ...]  # without their memory
    has_tier: bool  # whether the rank's tier has opened


@dataclass(frozen=True)
class Job:
    """A load or a store. Every page is pinned in its slot. The slots of RESERVED pages have to be
    filled: from the tier for a load, and from the blocks for a store. A load without pages
    fails."""

    number: int
    variant: str
    pages: Batch
    request_id: str = ""  # of the request that waits for a load
    # Whether that request can go on from the block before a bad one. vLLM can arrange that only
    # with one group, and does so even if the window there reaches blocks that were never loaded.
    can_end_early: bool = False
    adapter: Adapter | None = None  # the adapter that should have computed a store's blocks


@dataclass
class Commands:
    """What the scheduler asks of every rank in one step."""

    loads: list[Job] = field(default_factory=list)
    stores: list[Job] = field(default_factory=list)
    # Stores whose blocks have gone to a new owner, which may write them in this step.
    fences: list[int] = field(default_factory=list)


@dataclass
class Progress:
    """Each rank mentions each job once in `moved`, and once in `ended`."""

    # Jobs that have finished with their blocks, each with the indices of the pages that failed.
    moved: list[tuple[int, list[int]]] = field(default_factory=list)
    # Jobs that have finished with their slots too.
    ended: list[int] = field(default_factory=list)
    # Jobs that have finished with their blocks, but wait for a tier that has not answered in time.
    stalled: list[int] = field(default_factory=list)
    # Pages whose copies in the tier are damaged, in their rank's namespace.
    damaged: list[Batch] = field(default_factory=list)
