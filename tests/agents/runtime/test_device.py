import subprocess
import sys
from pathlib import Path

import msgpack
import pytest
import torch
from harness import agentctl, report

from agentctl.agents.runtime.device import choose
from agentctl.broker import decode, encode
from agentctl.broker.protocol.arrays import copy_torch_rng
from agentctl.launch import BadInput


def have_gpus(monkeypatch, *work):
    """Each is counted, and those that do not `work` fail as a card does that torch has dropped."""

    def ones(*shape, device, real=torch.ones):
        if not work[torch.device(device).index]:
            raise RuntimeError("CUDA error: no kernel image is available\nMany more lines")
        return real(*shape)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(work))
    monkeypatch.setattr(torch, "ones", ones)


def test_auto_deals_learners_out_over_the_gpus(monkeypatch):
    have_gpus(monkeypatch, True, True)
    assert [choose("auto", slot) for slot in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert (choose("cuda:1", 0), choose("cpu", 0), choose(None, 0)) == ("cuda:1", "cpu", "cpu")
    with pytest.raises(BadInput, match="cuda:0 to cuda:1"):
        choose("cuda:2", 0)


def test_auto_passes_over_a_gpu_that_does_not_work_and_cuda_k_refuses_it(monkeypatch, capsys):
    have_gpus(monkeypatch, False, True)
    assert [choose("auto", slot) for slot in range(4)] == ["cuda:1"] * 4
    [line] = capsys.readouterr().out.splitlines()
    assert all(words in line for words in ("cuda:0", "no kernel image", "cuda:1"))
    with pytest.raises(BadInput, match=r"no kernel image.*--device cpu"):
        choose("cuda:0", 0)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine where CUDA fails")
def test_a_run_falls_back_to_the_cpu_with_one_line_when_cuda_cannot_start(monkeypatch):
    Path("sitecustomize.py").write_text(
        "import sys\nif 'agentctl.nets' in sys.orig_argv:\n"
        "    import torch\n    torch.cuda.device_count = lambda: 1"
    )
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    done = report("up", "--pairs", 2, "--episodes", 2, "--out", "run")
    assert (done["status"], done["agents"]["explorer-2"]["device"]) == ("finished", "cpu")
    [line] = agentctl("logs", "--run", "run").stdout.splitlines()
    assert "cuda:0 does not work" in line


def test_preparing_a_gpu_makes_torch_repeatable_and_does_not_import_its_compiler():
    script = """if True:
        import sys, torch
        from agentctl.agents.runtime.device import prepare
        torch.cuda.set_device = lambda device: None
        prepare("cuda:0", 1)
        print(torch.get_deterministic_debug_mode(), "torch._dynamo" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 False\n"


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine where CUDA fails")
def test_a_saved_cuda_generator_is_read_without_cuda_and_draws_by_its_state():
    def draw(offset):
        state = torch.tensor([7, offset]).view(torch.uint8)  # CUDA's is a seed and an offset.
        generator = decode(msgpack.packb(msgpack.ExtType(10, encode(["cuda", state]))))
        return torch.rand(3, generator=generator).tolist()

    assert draw(0) == draw(0) != draw(4)


def test_a_state_from_the_cpu_seeds_a_generator_on_a_gpu():
    class OnGpu(torch.Generator):
        set_state = None  # CUDA's refuses a state of the CPU's size.
        device = torch.device("cuda:0")

    def draw(seed):
        copy_torch_rng(own := OnGpu(), torch.Generator().manual_seed(seed))
        return torch.rand(3, generator=own).tolist()

    assert draw(1) == draw(1) != draw(2)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_pairs_repeat_themselves_on_a_gpu():
    runs = [report("up", "--pairs", 2, "--episodes", 30, "--device", "cuda") for _ in range(2)]
    first, second = (run["agents"]["explorer-1"] for run in runs)
    assert first["device"] == "cuda:0"
    assert first["weights_sha256"] == second["weights_sha256"]
