import shlex

import pytest

from fourierop.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder, and return its standard error. It must end with any `status` given."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(line.replace("TINY", "--steps 3 --width 8 --depth 1 --modes 3")))
        said = capsys.readouterr().err
        assert status in (None, stopped.value.code or 0), said
        return said

    return run
