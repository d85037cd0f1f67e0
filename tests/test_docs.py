import contextlib
import os
import re
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
import yaml

from doc_examples import (
    Block,
    Session,
    blocks,
    first_missing_line,
    maskworld_arguments,
    previous_guide,
)
from maskworld_server.cli import build_parser

ROOT = Path(__file__).parent.parent
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL, *(ROOT / "server").rglob("*.md")]


def for_each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield (page.parent / target).resolve() if target else page, anchor


@for_each(PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists()
        if anchor:
            prose = re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)
            headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert set(MANUAL) <= {path for path, _ in links(ROOT / "README.md")}


def test_pages_that_the_code_names_exist():
    folders = ("benchmarks", "client", "deploy", "docker", "envs", "examples", "server")
    files = (file for folder in folders for file in (ROOT / folder).rglob("*"))
    texts = (file.read_text() for file in files if file.suffix in (".py", ".yaml", ".html", ".js"))
    named = {name for text in texts for name in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


@for_each([page for page in PAGES if blocks(page)])
def test_examples_parse_even_where_they_cannot_run(page):
    for block in blocks(page):
        if block.language == "python":
            compile(block.code, page, "exec")
        elif block.language in ("yaml", "json"):
            assert yaml.safe_load(block.code)
        elif block.language == "sh":
            for arguments in filter(None, map(maskworld_arguments, block.commands())):
                assert build_parser().parse_args(arguments)


@contextlib.contextmanager
def reader_in(folder, url):
    variables = {
        "MASKWORLD_URL": url,
        "ALFWORLD_DATA": str(folder / "alfworld"),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "COLUMNS": "100",
        "MASKWORLD_ALLOW_UNFIT": "0",
    }
    with contextlib.chdir(folder), mock.patch.dict(os.environ, variables), Session(url) as session:
        session.callback(torch.set_num_threads, torch.get_num_threads())
        yield session


@pytest.fixture(scope="module")
def folder_after(url, tmp_path_factory):
    """Follows a guide, once, and gives the folder that its reader is left with."""
    folders = {}

    def follow(page, request):
        if page not in folders:
            folder = tmp_path_factory.mktemp(page.stem)
            previous = previous_guide(page)
            if previous:
                shutil.copytree(
                    follow(previous, request), folder, symlinks=True, dirs_exist_ok=True
                )
            else:
                shutil.copytree(ROOT / "examples", folder / "examples")
            if any("$ALFWORLD_DATA" in b.code and not b.is_skipped for b in blocks(page)):
                games = folder / "alfworld" / "json_2.1.1" / "valid_seen"
                games.parent.mkdir(parents=True)
                games.symlink_to(request.getfixturevalue("data") / "alfworld" / "games")
            with reader_in(folder, url) as session:
                session.follow(blocks(page))
            folders[page] = folder
        return folders[page]

    return follow


def runnable(page, *languages):
    return [block for block in blocks(page) if block.language in languages and not block.is_skipped]


@for_each([page for page in GUIDES if runnable(page, "python", "sh")])
def test_a_guide_runs_and_prints_what_it_shows(page, folder_after, request):
    folder_after(page, request)


@for_each([page for page in PAGES if page not in GUIDES and runnable(page, "python")])
def test_the_python_of_other_pages_runs(page, url, tmp_path):
    with reader_in(tmp_path, url) as session:
        session.follow(runnable(page, "python"))


@pytest.mark.parametrize(
    ("shown", "option", "missing"),
    [
        ("won 1.0\nlost 0.0", "", None),
        ("lost …", "", None),
        ("won 0.0", "", "won 0.0"),
        ("won 0.5", "varies", None),
        ("won", "varies", "won"),
        ("lost 0.0\nwon 1.0", "", "won 1.0"),
    ],
)
def test_shown_output_is_compared_line_by_line(shown, option, missing):
    printed = "start\nwon   1.0\nlost 0.0\n"
    assert first_missing_line(Block("text", option, shown), printed) == missing


@pytest.mark.parametrize(
    "example",
    [
        [Block("sh", "", "maskworld world check missing.yaml")],
        [Block("sh", "", "true\nfalse")],
        [Block("python", "", "print(1)"), Block("text", "", "2")],
    ],
)
def test_a_wrong_example_fails(example, tmp_path):
    with contextlib.chdir(tmp_path), Session("unused") as session, pytest.raises(AssertionError):
        session.follow(example)
