"""What differs on Windows, as far as it can be shown anywhere."""

import os
import platform
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import typer.core

import fourierop as fo
from fourierop.cli import main
from fourierop.io.command import train_command


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")


def test_a_solvers_path_keeps_its_backslashes(windows, monkeypatch):
    monkeypatch.setattr(shutil, "which", str)
    line = r'"C:\Program Files\solve.exe" \\server\case#1.ini --in={input} "{output}"'
    assert fo.Command(line).words == [r"C:\Program Files\solve.exe", r"\\server\case#1.ini", "--in={input}", "{output}"]


@pytest.mark.parametrize(
    ("name", "quoted"),
    [
        (r"C:\data\u.npz", r"C:\data\u.npz"),
        ("u[0]", '"u[0]"'),
        ("my runs & more", '"my runs & more"'),
        ("%PATH%", '^%"PATH"^%'),
        ('a\\"&b \\', '"a\\\\""&b \\\\"'),
    ],
)
def test_the_command_to_paste_is_quoted_for_cmd(windows, name, quoted):
    assert train_command(name, {}) == f"fourierop train {quoted} --out model.safetensors"


def test_patterns_reach_the_readers_unexpanded(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("runs", u=np.random.default_rng(0).random((6, 3, 8)), t=np.arange(3))
    (tmp_path / "u0").touch()  # which u[0] matches
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["fourierop", "inspect", "runs.npz", "--input", "u[0]", "--output", "u[2]"])
    with pytest.raises(SystemExit):
        main()
    assert "Inputs: u[0]" in capsys.readouterr().out
