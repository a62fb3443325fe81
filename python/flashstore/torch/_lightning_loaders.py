"""The loaders of one of Lightning's loops, and their persistent workers."""

from typing import Any

from flashstore.torch._workers import States, Workers

Saved = dict[int, States | None]
"""By the number of a loader whose workers persist."""


class Loaders:
    def __init__(self, loop: Any) -> None:
        self._loop = loop
        self._workers: dict[int, Workers] = {}

    def listed(self) -> list[Any]:
        return list(getattr(self._loop._combined_loader, "flattened", ()))

    def follow(self, loaders: list[Any]) -> None:
        """A reload may give the same loader again, whose workers then go on."""
        before, self._workers = {id(each.loader): each for each in self._workers.values()}, {}
        for number, loader in enumerate(loaders):
            if id(loader) in before:
                self._workers[number] = before.pop(id(loader))
            elif getattr(loader, "persistent_workers", False):
                workers = self._workers[number] = Workers([loader.collate_fn])
                workers.watch(loader)
                if not hasattr(loader, "load_state_dict"):
                    workers.restart(None, were_running=False)  # any that run already take no notes
        for each in before.values():
            each.watch(None)  # so that a loader that was replaced ends its workers at once

    def begin_epoch(self) -> None:
        for each in self._workers.values():
            each.begin_epoch()

    def at_epoch(self) -> Saved:
        return {number: each.at_epoch for number, each in self._workers.items()}

    def after_epoch(self) -> Saved:
        return {number: self.after_cycle(number) for number in self._workers}

    def after_cycle(self, number: int) -> States | None:
        if not (workers := self._workers.get(number)):
            return None
        workers.wait_for_prefetched()
        return workers.for_next_epoch()

    def restart_cycle(self, number: int, states: States | None) -> None:
        if states and number in self._workers:
            self._workers[number].restart(states, were_running=True)

    def restart(self, saved: Saved) -> None:
        for number, each in self._workers.items():
            each.at_epoch = saved.get(number)
            each.restart(each.at_epoch, were_running=bool(each.at_epoch))
