"""When the kernels load, and where they run."""

import os
import subprocess
import sys

import pytest
import torch

import fourierop as fo
from fourierop.kernels import runtime
from fourierop.training import budget

IN_A_FRESH_PROCESS = """
import multiprocessing, sys, torch, fourierop as fo
model, x = fo.FNO(fo.Grid(x=fo.Axis(200)), 1, 1), torch.randn(8, 200, 1)
torch.set_grad_enabled(False)
plain = model(x)
assert "numba" not in sys.modules
torch.set_num_threads(2)
for _ in range(200):
    model(x[:1, :30])
assert "numba" in sys.modules
fused = model(x)
assert (fused - plain).norm() < 1e-5 * plain.norm()
same = lambda: sys.exit(not torch.allclose(model(x), fused, atol=1e-6))
child = multiprocessing.get_context("fork").Process(target=same, daemon=True)
child.start()
child.join(20)
assert child.exitcode == 0
"""


@pytest.mark.skipif(os.name == "nt", reason="needs fork")
def test_predictions_load_the_cached_kernels_once_they_add_up_and_survive_a_fork():
    runtime.load()
    done = subprocess.run([sys.executable, "-c", IN_A_FRESH_PROCESS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Compiling" not in done.stderr


def test_a_plain_pool_of_threads_gives_the_same_result(monkeypatch):
    torch.manual_seed(0)
    model, x = fo.FNO(fo.Grid(x=fo.Axis(20), y=fo.Axis(20)), 1, 1, 4, 8, 2), torch.randn(3, 20, 20, 1)
    monkeypatch.setattr(runtime, "chunks", lambda work: 3)
    first = torch.autograd.grad(model(x).square().sum(), list(model.parameters()))
    monkeypatch.setattr(runtime, "_openmp", lambda: None)
    assert all(map(torch.equal, first, torch.autograd.grad(model(x).square().sum(), list(model.parameters()))))


def test_the_budget_does_not_pay_for_compiling(monkeypatch, tiny_fit, smooth_fields):
    runtime.load()
    now = [0.0]
    monkeypatch.setattr(budget, "clock", lambda: now[0])
    monkeypatch.setattr(runtime, "load", lambda: now.__setitem__(0, 100.0))
    a = smooth_fields(grid := fo.Grid(x=fo.Axis(16)), 12)
    assert tiny_fit(fo.Dataset(grid, {"a": a}, {"u": a**2})).summary["seconds"] == 0
    assert now == [100.0]
