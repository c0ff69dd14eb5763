"""The command that `inspect` proposes for an engineer's runs: it has the right roles, and it runs."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pyvista as pv

import fourierop as fo
from fourierop.cli import main

X, T = np.linspace(0, 1, 12), np.arange(9.0)
BUMPS = np.exp(-((X - np.linspace(0.1, 0.9, 5)[:, None]) ** 2) / 0.05)


def heated(source):
    """A rod's frames under a source of shape (run, frame, x)."""
    frames = [np.zeros_like(source[:, 0])]
    for q in source.swapaxes(0, 1)[:-1]:
        frames.append(frames[-1] + 0.2 * np.diff(np.pad(frames[-1], [(0, 0), (1, 1)], "edge"), 2) + q)
    return np.stack(frames, 1)


def board(noise):
    plan = pd.DataFrame({"run": np.arange(1, 13), "power": noise(12), "k": noise(12)})
    for run, power, k in plan.itertuples(index=False):
        pd.DataFrame({"x [m]": X, "T [K]": power * BUMPS[1] + k * BUMPS[3]}).to_csv(f"run_{run}.csv", index=False)
    plan[::-1].to_csv("doe.csv", index=False)
    return "doe.csv run_*.csv", "--output T --param power --param k"


def channel(noise):
    flux, speed = noise(12, 5) @ BUMPS, noise(12)
    u = flux[:, None] * X[:, None] ** 6 + 0.1 * speed[:, None, None] * np.outer(BUMPS[1], BUMPS[2])
    np.savez("d.npz", flux=flux, Pe=speed, T=u, hottest=u.max((1, 2)), Qout=noise(12), x=X, y=X)
    return (
        "d.npz",
        "--input flux --output T --output Qout --output hottest --param Pe --axes flux=sample,y --face flux=x:stop",
    )


def moving_source(noise):
    source = noise(8, 9, 5) @ BUMPS
    np.savez("d.npz", g=source, h=heated(source), t=T, x=X)
    return "d.npz", "--input g --trajectory h"


def schedule(noise):
    duty = noise(8, 9)
    np.savez("d.npz", T=heated(duty[..., None] * BUMPS[2]), duty=duty, t=T, x=X)
    return "d.npz", "--trajectory T --param duty"


def coupled_fields(noise):
    phase = 2 * np.pi * (X + 0.05 * T[:, None] + noise(8, 1, 1))
    np.savez("d.npz", u=np.sin(phase), h=np.cos(phase), t=T, x=X)
    return "d.npz", "--trajectory u --trajectory h"


def one_start(noise):
    rate = noise(8)
    np.savez("d.npz", u=heated(rate[:, None, None] * np.ones((9, 1)) * BUMPS[2]), rate=rate, t=T, x=X)
    return "d.npz", "--output u --param rate"


def raster_with_a_hole(noise):
    radius = 0.2 + 0.02 * noise(8)
    sdf = np.hypot(X - 0.5, X[:, None] - 0.5) - radius[:, None, None]
    np.savez("d.npz", vm=np.where(sdf > 0, 1 / (1 + sdf), np.nan), sdf=sdf, r=radius, peak=noise(8), x=X, y=X)
    return "d.npz", "--input sdf --output vm --output peak --param r --axes sample,x,y --mask vm.finite"


def logarithm_beside_its_field(noise):
    log = noise(8, 12)
    np.savez("d.npz", K=10**log, logK=log, p=log.cumsum(1) * BUMPS[2], x=X)
    return "d.npz", "--input K --output p"


def meshes(noise):
    for run in range(8):
        part = pv.PolyData(np.c_[noise(25 + run, 2), np.zeros(25 + run)]).delaunay_2d().cast_to_unstructured_grid()
        part["vm"] = part.points[:, 0] ** 2
        part.cell_data["material"] = np.arange(part.n_cells) % 2 + 1
        part.save(f"run_{run}.vtu")
    return "run_*.vtu", "'run_*.vtu' --output vm --out"


def parameter_in_the_names(noise):
    for nu in 0.05 * np.arange(1, 9):
        pd.DataFrame({"x": X, "T": nu * X}).to_csv(f"nu_{nu:.3g}.csv", index=False)
    return "nu_*.csv", "'nu_{nu}.csv' --output T --param nu"


def a_file_for_each_frame(noise):
    for run, frames in enumerate(heated(noise(4, 5, 12))):
        Path(f"case{run}").mkdir()
        for step, values in enumerate(frames):
            pd.DataFrame({"x": X, "T": values}).to_csv(f"case{run}/step_{step}.csv", index=False)
    return "*/*.csv", "'case{sample}/step_{time}.csv' --trajectory T"


def test_arrays_beside_training_ones(noise):
    np.savez("d.npz", a_train=noise(8, 12), u_train=noise(8, 12), a_test=noise(3, 12), u_test=noise(3, 12))
    found = fo.inspect("d.npz")
    assert "d.npz --input a_train --output u_train --axes" in found["command"]
    assert "--rename a_test=a_train --rename u_test=u_train" in " ".join(found["notes"])


@pytest.mark.parametrize(
    "job",
    [
        *(board, channel, moving_source, schedule, coupled_fields, one_start, raster_with_a_hole),
        *(logarithm_beside_its_field, meshes, parameter_in_the_names, a_file_for_each_frame),
    ],
)
def test_the_proposed_command_has_the_right_roles_and_trains(noise, job):
    files, roles = job(noise)
    found = fo.inspect(files.split())
    command = found["command"]
    assert roles in command
    assert not any(flag in command.replace(roles, "") for flag in ("--input", "--output", "--param", "--trajectory"))
    assert "guessed" in " ".join(found["notes"])
    with pytest.raises(SystemExit) as stopped:
        main([*shlex.split(command)[1:], "--steps=1", "--width=4", "--depth=1"])
    assert not stopped.value.code


def test_a_lone_field_is_no_trajectory_and_the_advice_leads_on(noise):
    np.savez("d.npz", u=noise(8, 9, 9))
    found = fo.inspect("d.npz")
    assert found["command"] is None
    assert all(flag in found["problem"] for flag in ("--param", "--trajectory"))
    pd.DataFrame({"k": noise(8)}).to_csv("plan.csv", index=False)
    assert "--output u --param k" in fo.inspect(["d.npz", "plan.csv"])["command"]
    stepped = fo.inspect("d.npz", trajectory="u")
    assert "--trajectory u" in (stepped["command"] or stepped["alternatives"][0])


def test_labels_units_and_meshes_are_shown(noise, capsys):
    for job, lines in (
        (board, ["T [K]", "Labels: run_12, run_11, run_10, ..., run_1", "on [0, 1] m"]),
        (meshes, ["Meshes: 8, of 25 to 32 nodes in 2D, with cells of type triangle"]),
    ):
        with pytest.raises(SystemExit):
            main(["inspect", *job(noise)[0].split()])
        text = capsys.readouterr().out
        assert all(line in text for line in lines), text
