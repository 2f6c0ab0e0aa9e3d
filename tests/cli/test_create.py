import json
import os
import re
import subprocess
import tomllib
from importlib import metadata

import pytest

from nola_cli.scaffold import STARTERS
from nola_core.compiler import lower
from nola_core.config.settings import load_config
from tests.support.cli import NOLA, environment, nola, nola_process, write_files


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("starter", STARTERS)
def test_a_new_project_is_whole(tmp_path, starter):
    assert nola("create", "My App", "--template", starter, cwd=tmp_path).code == 0
    files = contents(tmp_path / "My App")
    assert {"nola.config.py", "nola.replay.jsonl", "README.md", ".gitignore", "test_main.py", "AGENTS.md"} < set(files)
    assert tomllib.loads(files["pyproject.toml"].decode())["project"]["name"] == "my-app"
    for step in (b"nola check", b"nola fmt --check", b"pytest"):
        assert step in files[".github/workflows/ci.yml"]
    assert not any(re.search(rb"nola-lang(?! @ )", text) for text in files.values())


def test_with_no_terminal_nothing_is_asked(tmp_path):
    result = nola("create", cwd=tmp_path)
    assert "Created nola-app from the tool-use starter" in result.out
    assert (tmp_path / "nola-app" / "tools.py").exists()


def test_the_page_for_agents_teaches_syntax_that_compiles(tmp_path):
    nola("create", ".", cwd=tmp_path)
    [example] = re.findall(r"(?s)```pyn\n(.*?)```", (tmp_path / "AGENTS.md").read_text(encoding="utf-8"))
    compile(lower(example, "example.pyn").text, "example.pyn", "exec")


@pytest.mark.parametrize("files", [{"README.md": "mine"}, {"notes/backups.md": "mine"}, {".github": "a file"}])
def test_a_file_in_the_way_means_that_nothing_is_written(tmp_path, files):
    before = contents(write_files(tmp_path, files)), sorted(tmp_path.rglob("*"))
    result = nola("create", ".", cwd=tmp_path)
    assert result.code == 1
    assert "NOLA3036" in result.err
    assert (contents(tmp_path), sorted(tmp_path.rglob("*"))) == before


def test_add_changes_no_file_and_its_example_runs(tmp_path):
    before = contents(write_files(tmp_path, {"pyproject.toml": "", "main.py": "", "AGENTS.md": "mine"}))
    assert nola("create", "--add", cwd=tmp_path).code == 0
    after = contents(tmp_path)
    assert before.items() < after.items()
    assert set(after) - set(before) == {"nola.config.py", "nola_example.pyn", "nola.replay.jsonl"}
    assert "billing" in nola_process("run", "nola_example.pyn", cwd=tmp_path).out
    assert nola("create", "--add", cwd=tmp_path).code == 1


@pytest.mark.parametrize(
    ("provider", "name", "step"),
    [
        ("openai", "gpt-6.2-sol", "OPENAI_API_KEY"),
        ("Anthropic", "claude-sonnet-5-6", "ANTHROPIC_API_KEY"),
        ("google", "gemini-4-hydrogen", "GOOGLE_API_KEY"),
        ("ollama:qwen3:8b", "qwen3:8b", "ollama pull qwen3:8b"),
        ("bedrock", "anthropic.claude-sonnet-5-6", "AWS_REGION"),
        ("vertex:claude-sonnet-5-6", "claude-sonnet-5-6", "`vertex` extra"),
        ("azure:my-deployment", "my-deployment", "AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_a_provider_makes_the_project_live(tmp_path, provider, name, step):
    assert step in nola("create", ".", "--provider", provider, cwd=tmp_path).out
    assert name in load_config(tmp_path / "nola.config.py").models["default"].name
    assert f"providers.{provider.partition(':')[0].lower()}(" in (tmp_path / "nola.config.py").read_text(
        encoding="utf-8"
    )


@pytest.mark.parametrize(
    "words", [["--template", "../tool-use"], ["--provider", "acme"], ["--add", "--template", "tool-use"]]
)
def test_misuse_writes_nothing(tmp_path, words):
    assert nola("create", *words, cwd=tmp_path).code == 2
    assert not list(tmp_path.iterdir())


GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc123"}}


@pytest.mark.parametrize(
    ("record", "source"),
    [
        ({"url": "https://me:s3cret@example.com/nola.git", **GIT}, "git+https://example.com/nola.git@abc123"),
        (
            {"url": "ssh://git:s3cret@example.com/n", "subdirectory": "py", **GIT},
            "git+ssh://git@example.com/n@abc123#subdirectory=py",
        ),
        ({"url": "https://s3cret@example.com:8443/n.whl?token=s3cret#s3cret"}, "https://example.com:8443/n.whl"),
        ({"url": "file:///my%20code/nola", "dir_info": {"editable": True}}, "file:///my%20code/nola"),
        (None, None),
    ],
)
def test_a_project_points_at_the_source_of_this_copy(tmp_path, monkeypatch, record, source):
    installed = write_files(tmp_path / "installed", {"direct_url.json": json.dumps(record)} if record else {})
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.PathDistribution(installed))
    nola("create", "demo", cwd=tmp_path)
    project = tomllib.loads((tmp_path / "demo" / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert project["dependencies"] == ([f"nola-lang @ {source}"] if source else [])
    nola("create", "cloud", "--provider", "vertex", cwd=tmp_path)
    project = tomllib.loads((tmp_path / "cloud" / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert project["dependencies"] == ([f"nola-lang[vertex] @ {source}"] if source else [])


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_menu(tmp_path):
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"books\nnine\n2\nollama\n")
    done = subprocess.run(
        [*NOLA, "create"], cwd=tmp_path, env=environment(), stdin=terminal, stdout=terminal, timeout=60
    )
    os.close(terminal)
    os.close(keyboard)
    assert done.returncode == 0
    assert (tmp_path / "books" / "expenses.py").exists()
    assert b"\nLIVE = True\n" in (tmp_path / "books" / "nola.config.py").read_bytes()
