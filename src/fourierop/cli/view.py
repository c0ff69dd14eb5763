"""`fourierop view`."""

from pathlib import Path
from typing import Annotated

import typer

from fourierop.cli import options
from fourierop.extras import require_extra

FILES_HELP = "Runs to start from and compare with. A model of time and parameters alone needs none."


def view(
    model: options.Model,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help=FILES_HELP, show_default=False)
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default, any free one.", show_default=False)] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    axes: options.Axes = None,
    stride: options.Stride = None,
    rename: options.Rename = None,
    columns: options.Columns = None,
    device: options.Device = None,
) -> None:
    """Serve a local page on which the model answers as you move its inputs."""
    require_extra("view", "`fourierop view`", "flask", "plotly")

    import threading
    import webbrowser

    from fourierop.view.server import HOST, server
    from fourierop.view.viewer import Viewer

    viewer = Viewer(
        options.loaded(model, device), files or [], axes=axes, stride=stride, rename=rename, columns=columns
    )
    with server(viewer, model.name, port) as serving:
        address = f"http://{HOST}:{serving.port}/"
        typer.echo(f"The page is at {address} Press Ctrl-C to stop.")
        if browser:  # one that runs in the terminal would block
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        serving.serve_forever()
