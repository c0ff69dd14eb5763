"""The page and its answers over HTTP, for this machine only."""

import base64
import json
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar
from urllib.parse import quote

import numpy as np
from flask import Flask, Response, request
from plotly.offline import get_plotlyjs
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from fourierop.errors import DivergenceError, InputError
from fourierop.view import page
from fourierop.view.viewer import Case, Viewer

HOST = "127.0.0.1"
# The browser then refuses to fetch from or send to any other address, whatever a script may ask.
POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
)
T = TypeVar("T")


def application(viewer: Viewer, title: str) -> Flask:
    app = Flask(__name__)
    app.debug = False
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]  # or a site could point its own name at this machine
    worker = ThreadPoolExecutor(1)  # one answer at a time, and torch starts its threads once
    script = cache(get_plotlyjs)

    def computed(function: Callable[..., T], *more: object) -> T:
        return worker.submit(function, viewer, Case(**request.get_json()["case"]), *more).result()

    @app.get("/")
    def index() -> Response:
        return app.send_static_file("index.html")

    @app.get("/plotly.js")
    def plotly() -> Response:
        return Response(script(), mimetype="text/javascript")

    @app.post("/controls")
    def controls() -> Response:
        return _json(computed(page.controls) | {"title": title})

    @app.post("/shown")
    def shown() -> Response:
        return _json(computed(page.shown, page.Display(**request.get_json()["display"])))

    @app.post("/download/<any(csv, vtu):suffix>")
    def download(suffix: str) -> Response:
        name, content = computed(page.download, f".{suffix}")
        return Response(content, mimetype="application/octet-stream", headers={"X-Name": quote(name)})

    @app.errorhandler(InputError)
    @app.errorhandler(DivergenceError)
    def refused(error: Exception) -> Response:
        return Response(str(error), 422, mimetype="text/plain")

    @app.after_request
    def confined(response: Response) -> Response:
        response.headers.update({"Content-Security-Policy": POLICY, "X-Content-Type-Options": "nosniff"})
        return response

    return app


def _json(content: object) -> Response:
    return Response(json.dumps(content, default=_typed, allow_nan=False), mimetype="application/json")


def _typed(values: np.ndarray) -> dict[str, str]:
    """Plotly's form of an array, which is quick to read and can hold NaN."""
    kind = "i4" if values.dtype.kind in "iu" else "f4" if values.dtype.itemsize < 8 else "f8"
    content = base64.b64encode(values.astype(f"<{kind}").tobytes()).decode()
    return {"dtype": kind, "bdata": content, "shape": ",".join(map(str, values.shape))}


class _Quiet(WSGIRequestHandler):
    disable_nagle_algorithm = True

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Each move of a slider would print a line."""


def server(viewer: Viewer, title: str, port: int = 0) -> BaseWSGIServer:
    """It listens at once, and answers from `serve_forever` on. Port 0 is any free one."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}, which may be in use. Choose another, or none.") from error
    with listener:
        app = application(viewer, title)
        return make_server(HOST, port, app, threaded=True, request_handler=_Quiet, fd=listener.fileno())
