"""The manual's picture: `python benchmarks/picture.py` trains a time stepper and draws an unseen run of it."""

import io

import numpy as np
from PIL import Image
from tasks import ROOT, generated

import fourierop as fo
from fourierop.report.plots import canvas, png

FRAMES = (0, 5, 10, 15)
TRAINED_ON, DRAWN_ON, STEPS = 32, 64, 1200


def main():
    surrogate = fo.fit(generated("navier-stokes", 200, TRAINED_ON, 0), steps=STEPS)
    ((name, runs),) = generated("navier-stokes", 1, DRAWN_ON, 1).outputs.items()
    truth = runs[0]
    guess = np.concatenate([truth[:1], surrogate.rollout({name: truth[:1]}, max(FRAMES))[name][0]])
    with canvas(4.0, 7.6) as figure:
        for column, frame in zip(figure.subplots(2, len(FRAMES)).T, FRAMES, strict=True):
            limit = np.abs(truth[frame]).max()
            for axes, label, frames in zip(column, ("solver", "surrogate"), (truth, guess), strict=True):
                style = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit, "interpolation": "bicubic"}
                axes.imshow(frames[frame].T, origin="lower", **style)
                axes.set(xticks=[], yticks=[], frame_on=False)
                axes.set_ylabel("" if frame else label, size=11)
            error = np.linalg.norm(guess[frame] - truth[frame]) / np.linalg.norm(truth[frame])
            column[0].set_title(f"t = {frame}", size=11)
            column[1].set_xlabel(f"error {error:.1%}" if frame else "given", size=11)
        picture = Image.open(io.BytesIO(png(figure))).convert("RGB").quantize(128)
    (folder := ROOT / "docs" / "images").mkdir(exist_ok=True)
    picture.save(folder / "navier-stokes.png", optimize=True)


if __name__ == "__main__":
    main()
