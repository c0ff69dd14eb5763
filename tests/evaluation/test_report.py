import base64
import io
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import fourierop as fo
from fourierop.report import Page, bands, inputs, numbers
from fourierop.report.examples import examples

pytestmark = pytest.mark.filterwarnings("ignore::fourierop.ExtrapolationWarning")


class Report(HTMLParser):
    def __init__(self, evaluation, path, **options):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", {}
        fo.write_report(evaluation, path, **options)
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        assert "href" not in attributes
        if "src" in attributes:
            kind, _, content = attributes["src"].partition(";base64,")
            assert kind in ("data:image/png", "data:image/gif")
            self.pictures[attributes["alt"]] = Image.open(io.BytesIO(base64.b64decode(content)))

    def handle_data(self, data):
        self.text += data

    def picture(self, caption):
        (found,) = (picture for said, picture in self.pictures.items() if caption in said)
        return found


def test_names_stay_text(answering, tmp_path):
    name, formula = '<b>&"x', r"$\nosuch_$"
    a = np.random.default_rng(0).random((6, 9))
    data = fo.Dataset(fo.Grid(x=fo.Axis(9)), {formula: a}, {name: a**2}, params={"<i>": a[:, 0]})
    evaluation = fo.evaluate(answering(data, lambda batch: {name: batch.inputs[formula]}), data)
    report = Report(evaluation, tmp_path / "r.html", title="<script>alert(1)</script>")
    assert f"Output {name}" in report.text
    assert "<script>alert(1)</script>" in report.text
    assert not report.tags & {"b", "i", "script", "link"}


def test_a_rollouts_report_has_every_part(answering, tmp_path):
    grid = fo.Grid(x=fo.Axis(8, boundary="periodic"), y=fo.Axis(7))
    mask = np.arange(56).reshape(8, 7) != 20
    data = fo.Trajectories(grid, {"u": np.random.default_rng(0).random((2, 4, 8, 7, 2))}, mask=mask)
    evaluation = fo.evaluate(answering(data, lambda batch: {"u": 0.9 * batch.inputs["u"]}), data)
    report = Report(evaluation, tmp_path / "r.html")
    for said in ("median", "variation", "H1", "peak", "boundary", "mean baseline", "linear baseline", "persistence"):
        assert said in report.text
    assert f"{evaluation.error:.3g}" in report.text
    assert all(report.picture(caption).width > 500 for caption in ("wavenumber", "worst samples", "training runs"))
    assert report.picture("Animation").n_frames == 3


def test_a_volume_is_drawn_in_slices(answering, tmp_path):
    grid = fo.Grid(x=fo.Axis(5), y=fo.Axis(6), z=fo.Axis(7))
    a = np.random.default_rng(0).random((4, *grid.shape))
    data = fo.Dataset(grid, {"a": a}, {"u": a**2})
    assert Report(fo.evaluate(answering(data), data), tmp_path / "r.html").picture("sliced").height > 600


def test_a_picture_shows_the_sample_and_the_time_that_it_names(answering):
    a, u = np.random.default_rng(0).random((5, 9)), np.random.default_rng(1).random((5, 3, 9))
    data = fo.Dataset(fo.Grid(x=fo.Axis(9)), {"a": a}, {"u": u}, time=[0.1, 0.2, 0.3])
    picks = [(3, 2), (1, 0)]
    for example, (sample, frame) in zip(examples(fo.evaluate(answering(data), data), "u", picks), picks, strict=True):
        assert f"sample {sample}, t = 0.{frame + 1}" in example.title
        np.testing.assert_array_equal(
            [example.truth, example.guess, example.inputs["a"]], [u[sample, frame], a[sample], a[sample]]
        )


def test_scattered_points_are_drawn_where_they_lie_and_have_no_neighbours(tmp_path):
    xy = np.random.default_rng(0).random((6, 30, 2))
    data = fo.Dataset(fo.Grid(point=fo.Axis(30)), {"xy": xy, "a": xy.prod(-1)}, {"u": xy.sum(-1)})
    evaluation = fo.evaluate(fo.fit(data, "kernel", steps=1, recipe=fo.Recipe(width=8, depth=1), progress=False), data)
    assert not {"h1", "boundary", "spectrum"} & set(evaluation.figures["fields"]["u"])
    (example,) = examples(evaluation, "u", [(2, 0)])
    np.testing.assert_array_equal(np.stack(list(example.places.values()), -1), xy[2])
    assert list(example.inputs) == ["a"]
    assert Report(evaluation, tmp_path / "r.html").picture("worst samples").width > 500


def test_a_complex_profile_is_drawn_as_lines_of_amplitude_and_phase(answering):
    grids = [fo.Grid(x=fo.Axis(points), y=fo.Axis(5)) for points in (9, 9, 13, 9)]
    u = [(2 + grid["x"].unit) * np.exp(3.1j * grid["x"].unit) for grid in grids]
    a, face = [2 * np.exp(0.2j) * each for each in u], dict.fromkeys("au", "y:stop")
    data = fo.Dataset(grids, {"a": a}, {"u": u}, face=face, labels=list("pqrs"))
    amplitude, phase = examples(fo.evaluate(answering(data), data), "u", [(2, 0)])
    assert amplitude.title.startswith("amplitude of u on y:stop, sample r,")
    assert amplitude.grid == fo.Grid(x=fo.Axis(13))
    np.testing.assert_allclose(amplitude.guess, 2 * abs(u[2]))
    np.testing.assert_allclose(phase.guess - phase.truth, 0.2)  # also where the prediction passes π


def test_a_ragged_cloud_is_drawn_without_its_padding(tiny_fit):
    x = [np.random.default_rng(seed).random(count) for seed, count in enumerate([20, 20, 20, 20, 7])]
    equal, ragged = (fo.scattered({"x": part}, {"u": [np.sin(each) for each in part]}) for part in (x[:4], x))
    for trained in (equal, ragged):
        (example,) = examples(fo.evaluate(tiny_fit(trained, "kernel"), ragged), "u", [(4, 0)])
        np.testing.assert_allclose([example.places["x"], example.truth], [x[4], np.sin(x[4])])


def test_numbers_schedules_and_bands_are_drawn_against_time(monkeypatch):
    rng, drawn = np.random.default_rng(0), {}
    u, power = rng.random((60, 4, 5)), rng.random((60, 3))
    data = fo.Trajectories(fo.Grid(x=fo.Axis(5)), {"u": u}, params={"power": power}, outputs={"top": u.max(-1)})
    model = fo.fit_with_uncertainty(data, steps=2, recipe=fo.Recipe(width=4, depth=1, modes=2), progress=False)
    evaluation, found, page = fo.evaluate(model, data), model.rollout(data, 3, interval=0.9), Page("")
    for module in (bands, numbers):
        monkeypatch.setattr(module, "banded", lambda rows: drawn.update(rows) or b"png")
    monkeypatch.setattr(inputs, "lines", lambda *charts: drawn.update({c.title: c.series for c in charts}) or b"png")

    numbers.numbers(page, evaluation, "top")
    worst = evaluation.scores["top"].metrics["l2"].mean(1).argmax()
    _, time, (truth, guess, half) = drawn[f"worst: top, sample {worst}"]
    expected = [[1, 2, 3], u[worst, 1:].max(-1), found["top_upper"][worst]]
    np.testing.assert_allclose([time, truth, guess + half], expected, rtol=1e-4)

    inputs.inputs(page, evaluation, "u", [7])
    np.testing.assert_allclose(drawn["input power"]["sample 7"], [[0, 1, 1, 2, 2, 3], power[7].repeat(2)])

    bands.bands(page, evaluation, "u")
    title, (_, _, (truth, guess, half)) = drawn.popitem()
    sample = int(title.removeprefix("u, sample "))
    (point,) = np.flatnonzero(u[sample, 1] == truth[0])
    np.testing.assert_allclose(guess + half, found["u_upper"][sample, :, point], rtol=1e-4)
