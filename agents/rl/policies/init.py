"""Starting from the weights that another run has saved."""

import re
from typing import TYPE_CHECKING, Any

from ....broker.errors import BadInput
from ...settings import Section
from ...source.bundles import Bundle

if TYPE_CHECKING:
    from ....nets import Algorithm


class Init(Section):
    run: str | None = None
    """The run to start from. Its weights are copied, so this run does not need it later."""

    def apply(self, learner: Algorithm[Any], name: str) -> None:
        """It takes the weights of the agent with that `name`, or else of the first like it."""
        import torch

        if not self.run:
            return
        role = re.sub(r"-\d+$", "", name)
        files = sorted(Bundle.active.folder.glob(f"{role}*.pt")) if Bundle.active else []
        if not files:
            raise BadInput(f"--init {self.run} has no policy of any {role}")
        file = next((file for file in files if file.stem == name), files[0])
        weights, own = torch.load(file, weights_only=True), learner.net.state_dict()
        shapes = [{key: list(x.shape) for key, x in table.items()} for table in (weights, own)]
        for key in shapes[0] | shapes[1]:
            there, here = (table.get(key, "missing") for table in shapes)
            if there != here:
                raise BadInput(
                    f"--init {self.run} does not fit: {key} is {there} there, and {here} here. "
                    "Give the same spaces and the same settings of the network"
                )
        learner.start_from(weights)
