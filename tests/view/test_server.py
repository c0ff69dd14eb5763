"""The server, and its page in a real browser."""

import shutil
import threading

import numpy as np
import pytest

import fourierop as fo
from fourierop.errors import InputError
from fourierop.view.server import application, server
from fourierop.view.viewer import Viewer

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
NAME = '<a href="/link">T</a><img src="/image">'


def test_it_answers_only_to_its_own_name_and_serves_only_its_own_files(trained):
    client = application(Viewer(*trained("plate")), "plate").test_client()
    assert client.post("/controls", json={"case": {}}, headers={"Host": "127.0.0.1:8000"}).status_code == 200
    assert client.post("/controls", json={"case": {}}, headers={"Host": "other.example"}).status_code == 400
    assert client.get("/", headers={"Host": "other.example"}).status_code == 400
    assert client.post("/controls", data='{"case": {}}').status_code == 415  # as another site's form would send it
    assert client.get("/static/../server.py").status_code == 404
    refusal = client.post("/shown", json={"case": {"run": 99}, "display": {}})
    assert (refusal.status_code, refusal.text) == (422, "There is no run 99: choose from 0 to 11.")


def test_it_listens_on_loopback_and_refuses_a_port_in_use(trained):
    viewer = Viewer(trained("plate")[0])
    with server(viewer, "plate") as first:
        assert first.socket.getsockname()[0] == "127.0.0.1"
        with pytest.raises(InputError, match="may be in use"):
            server(viewer, "plate", first.port)


@pytest.mark.skipif(not shutil.which("chromium"), reason="The page is tested in chromium, which is not on the PATH.")
def test_the_page_follows_its_controls_and_asks_only_its_own_server(tiny_fit):
    from playwright.sync_api import expect, sync_playwright

    grid, power, time = fo.Grid(x=fo.Axis(16)), np.linspace(2, 10, 12), np.linspace(0, 1, 11)
    u = np.tanh(power[:, None, None] * np.sin(2 * np.pi * (grid["x"].nodes - time[:, None])))
    labels = [f"<i>run {run}</i>" for run in range(12)]
    data = fo.Dataset(grid, outputs={NAME: u}, time=time, params={"power": power}, labels=labels)
    model, asked, errors = tiny_fit(data), [], []
    with server(Viewer(model, data), NAME) as serving, sync_playwright() as playwright:
        threading.Thread(target=serving.serve_forever, daemon=True).start()
        try:
            origin = f"http://127.0.0.1:{serving.port}/"
            tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS).new_page()
            tab.context.on("request", lambda request: asked.append(request.url))
            tab.on("pageerror", lambda error: errors.append(str(error)))
            tab.on("console", lambda line: line.type == "error" and errors.append(line.text))  # blocked requests too
            expect.set_options(timeout=60_000)
            tab.set_default_timeout(120_000)
            tab.goto(origin)
            plot, numbers = tab.locator("#panels .plot").first, tab.locator("#numbers")
            expect(plot.locator(".ytitle")).to_have_text(NAME)
            expect(tab.locator("body a, body img")).to_have_count(0)

            tab.select_option("#run", label=labels[5])
            expect(tab.locator("#sliders input[type=number]")).to_have_value(f"{power[5]:.6g}")
            expect(numbers).to_contain_text("Truth")
            tab.locator("#sliders input[type=range]").press("End")
            expect(tab.locator(".warning")).to_contain_text("'power' is 11.6")
            highest = model.predict(time=1.0, params={"power": 11.6}, check=False)[NAME].max()
            expect(numbers).to_contain_text(f"{highest:.5g}")
            expect(numbers).not_to_contain_text("Truth")

            plot.hover()
            expect(plot.locator(".hovertext").first).to_be_attached()
            plot.click()
            expect(numbers).to_contain_text("Probe 1: x = ")
            with tab.expect_download() as download:
                tab.click("#csv")
            assert len(download.value.path().read_text().splitlines()) == 1 + 16
            tab.click("#play")
            expect(tab.locator("#clock input[type=number]")).not_to_have_value("1")
            tab.click("#play")
            expect(tab.locator("body")).to_have_attribute("aria-busy", "false")
        finally:
            serving.shutdown()
    assert f"{origin}plotly.js" in asked
    assert [url for url in asked if not url.removeprefix("blob:").startswith(origin)] == []
    assert errors == []
