import pytest
from click.testing import CliRunner

from haymow.cli._group import cli


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `haymow ...` in an empty folder, with one message on stdin."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HAYRIDE_DIR", str(tmp_path / "hayride"))

    def run(*arguments, stdin='{"role": "user", "content": "Hi"}'):
        return CliRunner().invoke(cli, list(map(str, arguments)), stdin, catch_exceptions=False)

    return run
