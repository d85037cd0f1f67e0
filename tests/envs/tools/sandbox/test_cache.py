"""The cache of the sandbox's compiled code."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from maskworld_envs.tools.sandbox.cache import cached


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "maskworld" / "sandbox"


def load(path):
    if path.read_bytes() != b"code":
        raise ValueError
    return path


def test_those_that_start_together_build_once_and_a_bad_file_is_replaced(folder):
    builds = []

    def get(_=None):
        return cached("part", b"key", lambda: builds.append(1) or b"code", load)

    with ThreadPoolExecutor(4) as threads:
        [path] = set(threads.map(get, range(4)))
    assert (path.parent, len(builds)) == (folder, 1)
    path.write_bytes(b"co")
    assert (get(), len(builds)) == (path, 2)


def test_a_folder_that_others_can_write_to_is_not_used(folder):
    folder.mkdir(parents=True)
    folder.chmod(0o777)
    assert cached("part", b"key", lambda: b"code", load).parent != folder
    assert not list(folder.iterdir())


def test_a_cache_folder_that_cannot_be_made_is_no_error(folder):
    folder.parent.touch()
    assert cached("part", b"key", lambda: b"code", load).read_bytes() == b"code"
