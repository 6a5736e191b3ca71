import pytest
import torch
from harness import report

from agentctl.agents.device import choose
from agentctl.launch import BadInput


def test_auto_deals_learners_out_over_the_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert [choose("auto", slot) for slot in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert (choose("cuda:1", 0), choose("cpu", 0), choose(None, 0)) == ("cuda:1", "cpu", "cpu")
    with pytest.raises(BadInput, match="cuda:0 to cuda:1"):
        choose("cuda:2", 0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_pairs_repeat_themselves_on_a_gpu():
    runs = [report("up", "--pairs", 2, "--episodes", 30, "--device", "cuda") for _ in range(2)]
    first, second = (run["agents"]["explorer-1"] for run in runs)
    assert first["device"] == "cuda:0"
    assert first["weights_sha256"] == second["weights_sha256"]
