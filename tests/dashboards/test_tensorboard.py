import html
import io
import math
import re
from urllib.parse import parse_qsl

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

PLANS = {"unbroken": [], "resumed": ["0:3", "4:7", "4:11", "8:10"]}
EPOCH_ENDS = [4, 8, 12]
SCALARS = {
    "half": [(step, step / 2) for step in range(1, 13)],
    "recall@5": [(step, step) for step in EPOCH_ENDS],
    "pair/1": [(step, step + 1) for step in EPOCH_ENDS],
    "../é//\ufffd": [(step, 1) for step in EPOCH_ENDS],
}


@pytest.fixture(scope="module")
def logdir(tmp_path_factory, log_known_values):
    folder = tmp_path_factory.mktemp("runs")
    for run, plan in PLANS.items():
        result = log_known_values("tensorboard", folder / run, "complete", *plan)
        assert (result.returncode, result.stderr) == (0, "")
    return folder


@pytest.fixture(scope="module")
def server(logdir, tensorboard_server):
    return tensorboard_server(logdir)


def check_pixels(png, channels, step):
    expected = (np.arange(channels * 6) + step).reshape(channels, 2, 3).transpose(1, 2, 0)
    assert np.array_equal(np.asarray(Image.open(io.BytesIO(png))), expected.squeeze())


@pytest.mark.parametrize("run", PLANS)
def test_the_python_reader_has_each_point_once(logdir, run):
    events = EventAccumulator(str(logdir / run), size_guidance={"histograms": 0, "images": 0}).Reload()
    assert set(events.Tags()["scalars"]) == {*SCALARS, "pair/0", "nan", "low"}
    for tag, points in SCALARS.items():
        assert [(each.step, each.value) for each in events.Scalars(tag)] == points
    assert math.isnan(events.Scalars("nan")[0].value)
    assert events.Scalars("low")[0].value == -math.inf
    assert [each.step for each in events.Tensors("note")] == EPOCH_ENDS
    assert [each.step for each in events.Histograms("spread")] == EPOCH_ENDS
    spread = events.Histograms("spread")[0].histogram_value
    assert (spread.min, spread.max, spread.num, spread.sum, spread.sum_squares) == (0, 64, 65, 2080, 89440)
    for channels in (1, 3, 4):
        for image, step in zip(events.Images(f"image/{channels}"), EPOCH_ENDS, strict=True):
            assert (image.step, image.height, image.width) == (step, 2, 3)
            check_pixels(image.encoded_image_string, channels, step)


@pytest.mark.parametrize("run", PLANS)
def test_the_server_shows_each_point_once(server, run):
    def points(route, tag):
        return server.json(f"data/plugin/{route}", run=run, tag=tag)

    server.wait_until(lambda: points("text/text", "note")[-1:] and points("text/text", "note")[-1]["step"] == 12)
    for tag, expected in SCALARS.items():
        assert [(step, value) for _, step, value in points("scalars/scalars", tag)] == expected
    bins = [[edge, edge + 1, 2 if edge == 63 else 1] for edge in range(64)]
    assert [each[1:] for each in points("histograms/histograms", "spread")] == [[step, bins] for step in EPOCH_ENDS]
    assert points("histograms/histograms", "constant")[0][2] == [[1, 1, 3]]
    for image, step in zip(points("images/images", "image/3"), EPOCH_ENDS, strict=True):
        check_pixels(server.read("data/plugin/images/individualImage", **dict(parse_qsl(image["query"]))), 3, step)
    for note, step in zip(points("text/text", "note"), EPOCH_ENDS, strict=True):
        shown = re.fullmatch("<pre><code>([^<]*)</code></pre>", note["text"])
        assert html.unescape(shown[1]) == f"# *step* {step}\n```\n<b>é</b> &amp; [a](b)\n"
