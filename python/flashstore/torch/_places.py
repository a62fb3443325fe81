"""Where a value lies in a state, and who decides what fits there."""

from dataclasses import dataclass
from enum import Enum, auto

import torch

from flashstore.torch._description import SavedTensor, parameters_of
from flashstore.torch._handover import Handover
from flashstore.torch._loading import Device
from flashstore.torch._modules import Customs
from flashstore.torch._values import Path, name_of


class Rule(Enum):
    """Who decides whether a part of the state fits."""

    PLAN = auto()  # it has no owner, or is a parameter or buffer that is simply copied to
    OWNER = auto()  # a load_state_dict() may take other shapes and more keys, and is then checked
    MIGRATION = auto()  # a module converts another version, so nothing is known of the result
    SNAPSHOT = auto()  # an optimizer takes whatever state was saved


@dataclass(frozen=True)
class Place:
    path: Path = ()
    handover: Handover | None = None  # of the object whose state_dict() this lies in
    rule: Rule = Rule.PLAN
    customs: Customs | None = None  # at the top of a module's state dict

    def __truediv__(self, key: object) -> "Place":
        rule = self.rule
        if self.customs and str(key).startswith(tuple(self.customs.loading)):
            is_migrating = str(key).startswith(tuple(self.customs.migrating))
            rule = Rule.MIGRATION if is_migrating else Rule.OWNER
        return Place((*self.path, key), self.handover, rule)

    def __str__(self) -> str:
        return repr(name_of(self.path))

    def device_for(self, saved: SavedTensor) -> Device:
        if saved.device.type != "cuda" or not torch.cuda.is_available():
            return "cpu"
        if self.handover and isinstance(self.handover.owner, torch.optim.Optimizer):
            # Those whose parameter is elsewhere are moved as they are handed over.
            return parameters_of(self.handover.owner)[0].device
        return "cuda"
