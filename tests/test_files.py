import os

import pytest

from comet_sim.errors import InputError
from comet_sim.files import replacing


def write(path, text, fails=False):
    with replacing(path) as temporary:
        temporary.write_text(text)
        if fails:
            raise KeyboardInterrupt


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write(tmp_path / "a", "old")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "a", "new", fails=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "a")
    write(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "a").read_text() == "new"


def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write(tmp_path / "pipe", "new")
    assert os.read(reader, 10) == b"new"
    os.close(reader)
    assert (tmp_path / "pipe").is_fifo()


def test_an_interrupted_write_through_a_link_leaves_its_target_whole(tmp_path):
    write(tmp_path / "store" / "a", "old")
    (tmp_path / "store" / "a").chmod(0o600)
    (tmp_path / "link").symlink_to("store/a")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "link", "half", fails=True)
    assert [path.read_text() for path in (tmp_path / "store").iterdir()] == ["old"]
    write(tmp_path / "link", "new")
    assert (tmp_path / "store" / "a").read_text() == "new"
    assert (tmp_path / "store" / "a").stat().st_mode & 0o777 == 0o600


def test_a_link_to_itself_is_refused(tmp_path):
    (tmp_path / "link").symlink_to("link")
    with pytest.raises(InputError, match="cannot write"):
        write(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
