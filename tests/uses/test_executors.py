import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fourierop as fo
from fourierop.active.runs import Runs, keys
from fourierop.data.subsets import subset
from fourierop.problems import Burgers, Void

GRID = fo.Grid(x=fo.Axis(8))
PROBLEM = """
import os, numpy as np, fourierop as fo
from fourierop.problems import Case
class Mine(fo.Problem):
    def grid(self, points): return fo.Grid(x=fo.Axis(points))
    def draw(self, grid, rng): return Case(params={"a": rng.random()})
    def solve(self, grid, inputs, time=None, params=None):
        with open("calls", "a") as log: log.write("x" * len(params["a"]))
        if os.path.exists("crash") and os.path.getsize("calls") == 4: os._exit(3)
        return {"u": np.sin(np.outer(params["a"], grid["x"].nodes))}
"""


def cases(count):
    data = fo.Dataset(GRID, params={"p": np.arange(count)})
    return [subset(data, [number]) for number in range(count)]


def until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


@pytest.fixture(scope="module")
def dask():
    distributed = pytest.importorskip("distributed")
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # its status port takes any that is free
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "scheduler_kwargs": scheduler}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=3, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client.get_executor()


@pytest.fixture(params=["threads", "dask"])
def executor(request):
    with ThreadPoolExecutor(3) as threads:
        yield threads if request.param == "threads" else request.getfixturevalue("dask")


def test_a_cluster_gives_the_runs_and_the_model_of_a_plain_loop(dask, squares, tiny, tmp_path):
    def solve(case):
        if case["nu"] > 0.45:
            raise ArithmeticError("did not converge")
        return {"u": case["a"] + case["nu"] * case["a"] ** 2}

    pool, found = subset(squares(40, 0), range(40), outputs=False), []
    for name, executor in (("plain", None), ("cluster", dask)):
        model = fo.explore(pool, solve, tmp_path / name, runs=12, method="laplace", executor=executor, **tiny)
        files = sorted(path.name for path in (tmp_path / name).glob("*/*"))
        found.append((files, model.summary["exploration"], model.predict(pool, check=False)["u"].tolist()))
    assert found[0] == found[1]
    assert found[0][1]["failed"]


@pytest.mark.parametrize(("problem", "points"), [(Burgers(), 16), (Void(), 100)])
def test_a_cluster_generates_the_same_runs(dask, problem, points):
    plain, spread = (fo.generate(problem, 3, points, executor=each) for each in (None, dask))
    assert keys(plain) == keys(spread)
    for name, values in plain.outputs.items():
        for run in np.arange(3)[:, None]:
            np.testing.assert_allclose(spread.outputs[name][run], values[run], rtol=1e-5, atol=1e-6)


def test_runs_are_kept_as_they_end_and_an_odd_first_one_spoils_no_other(tmp_path):
    def solve(case):  # they end in reverse, each once the one before is on disk
        until(lambda: len(list(tmp_path.glob("solved/[!.]*.npz"))) == 3 - case["p"])
        return {"u": np.ones(8)} if case["p"] < 3 else {"v": np.ones(8)}

    runs = Runs(solve, tmp_path)
    with ThreadPoolExecutor(4) as threads:
        runs.solve_all(cases(4), threads)
    again = Runs(solve, tmp_path)
    assert (sorted(again.data().params["p"]), list(again.failed)) == ([0, 1, 2], keys(cases(4)[3]))


@pytest.mark.skipif(os.name != "posix", reason="asks for a process by its number")
def test_an_interruption_stops_the_programs_and_blames_no_case(executor, tmp_path, monkeypatch):
    script = f"""
import os, pathlib, sys, time, numpy as np
here = pathlib.Path({str(tmp_path)!r})
if np.load(sys.argv[1])["p"]:
    (here / f"{{os.getpid()}}.pid").touch()
    time.sleep(60)
while len(list(here.glob("*.pid"))) < 2:
    time.sleep(0.02)
np.savez(sys.argv[2], u=np.ones(8))
"""

    def interrupted(*_):
        raise KeyboardInterrupt

    def running(path):
        try:
            os.kill(int(path.stem), 0)
        except ProcessLookupError:
            return False
        return True

    runs = Runs([sys.executable, "-c", script, "{input}", "{output}"], tmp_path / "runs")
    first = iter([interrupted])
    monkeypatch.setattr(runs, "_count", lambda name: next(first, id)(name))
    with pytest.raises(KeyboardInterrupt):
        runs.solve_all(cases(3), executor)
    until(lambda: not any(map(running, tmp_path.glob("*.pid"))))
    assert [path.parent.name for path in tmp_path.glob("runs/*/*")] == ["solved"]


def test_a_fault_of_the_executor_blames_no_case(dask, tmp_path):
    lock = threading.Lock()  # which cannot be sent to a worker
    runs = Runs(lambda case: {"u": np.ones(8) * lock.locked()}, tmp_path)
    with pytest.raises(TypeError):
        runs.solve_all(cases(2), dask)
    assert not list(tmp_path.glob("*/*"))


def test_generate_keeps_the_runs_under_way_when_one_fails(tmp_path):
    calls, started = [], threading.Barrier(3, timeout=30)

    class Fragile(Burgers):
        def solve(self, grid, inputs, time=None, params=None):
            calls.append(len(next(iter(inputs.values()))))
            if len(calls) <= 3 and started.wait() == 0:
                raise ArithmeticError
            return super().solve(grid, inputs, time, params)

    with ThreadPoolExecutor(3) as threads, pytest.raises(ArithmeticError):
        fo.generate(Fragile(), 3, 16, executor=threads, folder=tmp_path)
    data = fo.generate(Fragile(), 5, 16, folder=tmp_path)
    assert sum(calls) == 6
    np.testing.assert_allclose(data.outputs["u"], fo.generate(Burgers(), 5, 16).outputs["u"], atol=1e-6)


def test_generate_resumes_after_a_worker_dies(command):
    Path("mine.py").write_text(PROBLEM)
    Path("crash").touch()
    line = "generate mine.py:Mine --samples 6 --points 5 --out data.npz"
    status, said = command(f"{line} --workers 1")
    assert (status, "worker died" in said, "--resume" in said) == (1, True, True), said
    assert "--resume" in command(line)[1]
    assert command(f"{line} --resume")[0] == 0
    data = fo.read("data.npz")
    np.testing.assert_allclose(data.outputs["u"], np.sin(np.outer(data.params["a"], np.linspace(0, 1, 5))))
    assert (len(Path("calls").read_text()), Path("data.npz.runs").exists()) == (7, False)
