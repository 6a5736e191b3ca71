"""Value decomposition (Sunehag et al., 2018): the team's Q-value is the sum of its members'."""

from typing import override

from torch import Tensor

from ..models.team import Decision
from .iql import IQL


class VDN(IQL):
    """The team's value is the sum of its members' Q-values."""

    needs_shared_reward = True

    @override
    def mix(self, q: Tensor, decision: Decision, state: Tensor, is_target: bool) -> Tensor:
        return q.sum(dim=2, keepdim=True)
