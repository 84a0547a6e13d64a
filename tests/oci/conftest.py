import json

import pytest
from click.testing import CliRunner

from haymow.cli._group import cli


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `haymow ...` in an empty folder, with nothing registered and no login."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HAYRIDE_DIR", str(tmp_path / "hayride"))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return lambda *words: CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def docker_config(command, tmp_path):
    return lambda **config: (tmp_path / "config.json").write_text(json.dumps(config))
