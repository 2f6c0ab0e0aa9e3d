from tests.support.cli import chat, config, nola, nola_process, write_files
from tests.support.server import serve


def test_a_changed_starter_is_recorded_and_then_replays(tmp_path):
    nola("create", tmp_path)
    write_files(tmp_path, {"main.pyn": "import sys\nprint(ask `a joke`, ask `a riddle`, sys.argv[1:])\n"})
    before = (tmp_path / "nola.replay.jsonl").read_bytes()
    with serve(chat) as server:
        env = {"OPENAI_BASE_URL": server.url}
        result = nola_process("record", "--model", "openai:m", ".", "-v", cwd=tmp_path, env=env)
    assert (result.code, result.out) == (0, "live live ['-v']\n")
    assert "Recorded 2 asks in nola.replay.jsonl (2 replies from served)" in result.err
    assert "prompts, values and tool results" in result.err
    assert "before you commit" in result.err
    assert (tmp_path / "nola.replay.jsonl").read_bytes().startswith(before)
    assert nola_process("run", cwd=tmp_path) == (0, "live live []\n", "")


def test_what_a_child_records_counts_and_the_exit_code_passes_through(tmp_path):
    files = {
        "main.py": "import subprocess, sys\nsubprocess.run([sys.executable, 'child.py'])\nsys.exit(3)\n",
        "child.py": "from nola_core import ask\nask('a joke').run()\n",
        "nola.config.py": config("record(mock_provider(['ha']), 'jokes.jsonl')"),
    }
    result = nola_process("record", cwd=write_files(tmp_path, files))
    assert result.code == 3
    assert "Recorded 1 ask in jokes.jsonl" in result.err


def test_a_config_that_does_not_record_is_pointed_out(tmp_path):
    files = {"main.pyn": "ask `a joke`", "nola.config.py": config("mock_provider(['ha'])")}
    result = nola_process("record", cwd=write_files(tmp_path, files))
    assert "Nothing was recorded" in result.err
    assert "record(" in result.err


def test_with_no_key_the_ledger_is_left_as_it_was(tmp_path):
    nola("create", tmp_path)
    before = (tmp_path / "nola.replay.jsonl").read_bytes()
    result = nola_process("record", cwd=tmp_path)
    assert result.code == 1
    assert result.err.endswith("Nothing was recorded, as no model answered.\n")
    assert (tmp_path / "nola.replay.jsonl").read_bytes() == before


def test_another_model_records_with_the_redactions_of_the_configs_ledger(tmp_path):
    settings = config("record(mock_provider([]), 'kept.jsonl', redact=[r'card \\d+'])")
    write_files(tmp_path, {"main.pyn": "ask `refund card 4111111`", "nola.config.py": settings})
    with serve(chat) as server:
        assert nola_process("record", "--model=openai:m", cwd=tmp_path, env={"OPENAI_BASE_URL": server.url}).code == 0
    recorded = (tmp_path / "kept.jsonl").read_text(encoding="utf-8")
    assert "refund" in recorded and "4111111" not in recorded
