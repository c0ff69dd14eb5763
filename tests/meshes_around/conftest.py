"""Ellipses with the solution of −Δu = 1, and outputs of every kind on them."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial import Delaunay

import fourierop as fo


def ellipse(a, b, rings=4, name=None):
    disc = np.concatenate(
        [r / rings * np.exp(2j * np.pi * np.arange(6 * r or 1) / (6 * r or 1)) for r in range(rings + 1)]
    )
    disc = np.column_stack([disc.real, disc.imag])
    return fo.Mesh(disc * [a, b], Delaunay(disc).simplices, boundaries={"rim": (disc**2).sum(1) > 0.999}, name=name)


def solved(mesh):
    a, b = np.abs(mesh.points).max(axis=0)
    u = (1 - ((mesh.points / [a, b]) ** 2).sum(1)) / (2 / a**2 + 2 / b**2)
    u[mesh.boundaries["rim"]] = 0
    radius = np.hypot(*mesh.points[mesh.boundaries["rim"]].T)
    return {"u": u, "on_cells": u[mesh.cells["triangle"]].mean(1), "radius": radius, "area": mesh.volume}


def meshes(count, seed, low=0.6, high=1.0):
    rng = np.random.default_rng(seed)
    return [ellipse(*rng.uniform(low, high, 2), rng.integers(4, 6), f"run_{seed}_{i}.vtu") for i in range(count)]


def runs(*arguments):
    answers = [solved(mesh) for mesh in meshes(*arguments)]
    outputs = {name: [each[name] for each in answers] for name in answers[0]}
    return fo.Dataset(meshes(*arguments), outputs=outputs, face={"radius": "rim"}, walls={"u": {"rim": 0.0}})


@pytest.fixture(scope="session")
def ellipses():
    small = {"recipe": fo.Recipe(width=12, depth=2, modes=3), "progress": False, "device": "cpu"}
    return SimpleNamespace(one=ellipse, solved=solved, meshes=meshes, runs=runs, small=small)


@pytest.fixture(scope="session")
def banded(ellipses):
    return fo.fit_with_uncertainty(runs(70, 0), calibration=25, steps=150, **ellipses.small)
