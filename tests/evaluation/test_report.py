import base64
import io
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import fourierop as fo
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
