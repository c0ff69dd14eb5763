"""A stiff 3D stepper: a viscoelastic cantilever under a local load that grows, with the defaults.

The load is a patch on the top face, whose place, width and rate differ between runs. The states are the displacement,
the velocity and the stress. Steps are far longer than the fastest waves' periods, and the material stiffens as it
bends.
"""

import argparse

import numpy as np
import skfem
from scipy.sparse.linalg import splu
from skfem.helpers import dot, sym_grad, trace
from skfem.models.elasticity import lame_parameters, linear_elasticity

import fourierop as fo
from fourierop.evaluation.training import account

SHAPE, LENGTHS, FRAMES, STEP = (17, 5, 5), (4.0, 1.0, 1.0), 21, 0.05
YOUNG, VISCOSITY, STIFFENING = 2000.0, 0.08, 40.0
LAMBDA, MU = lame_parameters(YOUNG, 0.3)
GRID = fo.Grid(**{name: fo.Axis(n, 0.0, length) for name, n, length in zip("xyz", SHAPE, LENGTHS, strict=True)})


def runs(count, seed):
    mesh = skfem.MeshHex.init_tensor(*(axis.nodes for axis in GRID))
    basis, nodal = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementHex1())), skfem.Basis(mesh, skfem.ElementHex1())
    order = np.lexsort(mesh.p[::-1])
    dofs, free = basis.nodal_dofs.T[order], basis.complement_dofs(basis.get_dofs(lambda x: x[0] == 0))
    stiffness, mass = (
        linear_elasticity(LAMBDA, MU).assemble(basis),
        skfem.BilinearForm(lambda u, v, _: dot(u, v)).assemble(basis),
    )
    solver = splu((mass / STEP + (VISCOSITY + STEP) * stiffness).tocsr()[free][:, free].tocsc())
    lumped = skfem.LinearForm(lambda v, _: v).assemble(nodal)

    def stress_matrix(i, j):
        def form(u, v, _):
            return (2 * MU * sym_grad(u)[i, j] + LAMBDA * trace(sym_grad(u)) * (i == j)) * v

        return skfem.BilinearForm(form).assemble(basis, nodal).multiply(1 / lumped[:, None]).tocsr()[order]

    stresses = [stress_matrix(i, j) for i in range(3) for j in range(i, 3)]
    x, y, width, rate = (
        np.random.default_rng(seed).uniform([1.5, 0.2, 0.3, 1], [3.8, 0.8, 0.6, 4], (count, 4)).T[..., None, None]
    )
    patch = rate * np.exp(-((GRID["x"].nodes[:, None] - x) ** 2 + (GRID["y"].nodes - y) ** 2) / width**2)
    time = STEP * np.arange(FRAMES)
    load = patch[:, None] * time[:, None, None] ** 1.5
    areas, top = (
        np.outer(GRID["x"].weights * LENGTHS[0], GRID["y"].weights).ravel(),
        dofs.reshape(*SHAPE, 3)[:, :, -1, 2].ravel(),
    )
    u, v = np.zeros((2, FRAMES, basis.N, count))
    for k in range(1, FRAMES):
        force = mass @ v[k - 1] / STEP - stiffness @ u[k - 1] - STIFFENING * YOUNG * (mass @ u[k - 1] ** 3)
        force[top] -= (load[:, k].reshape(count, -1) * areas).T
        v[k, free] = solver.solve(force[free])
        u[k] = u[k - 1] + STEP * v[k]
    stress = np.stack([[matrix @ each for matrix in stresses] for each in u + VISCOSITY * v])
    fields = {
        "displacement": np.moveaxis(u[:, dofs], -1, 0).reshape(count, FRAMES, *SHAPE, 3),
        "velocity": np.moveaxis(v[:, dofs], -1, 0).reshape(count, FRAMES, *SHAPE, 3),
        "stress": stress.transpose(3, 0, 2, 1).reshape(count, FRAMES, *SHAPE, 6),
    }
    return fo.Trajectories(GRID, fields, time, inputs={"load": load}, face={"load": "z:stop"})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--runs", type=int, default=100)
    given = parser.parse_args()
    model = fo.fit(runs(given.runs, 0), seconds=given.seconds, progress=False)
    print("\n".join(account(model.summary)))
    for name, figures in fo.evaluate(model, runs(20, 1)).figures["fields"].items():
        ours, linear = figures["l2"]["mean"], figures["baselines"]["linear"]["mean"]
        print(f"{name}: {ours:.4f} over the record; linear part alone {linear:.4f}")
