import os
import signal
import subprocess
import sys

import pytest

from nola_cli.running.entry import find_entry
from tests.support.cli import NOLA, chat, config, environment, nola, nola_process, process, write_files
from tests.support.server import serve

posix_only = pytest.mark.skipif(os.name == "nt", reason="POSIX signals and pipes")


SURROUNDINGS = """
import atexit, os, sys, threading, __main__
print(__name__, os.path.splitext(__file__)[0], vars(__main__) is globals(), __doc__, bool(__package__))
print(os.path.splitext(sys.argv[0])[0], sys.argv[1:], sys.path, input())
print(sorted(globals()))
atexit.register(print, "at exit")
threading.Timer(0.05, print, ["a thread"]).start()
sys.exit(7)
"""


@pytest.mark.parametrize("suffix", [".py", ".pyn"])
def test_a_program_sees_what_it_would_under_python(tmp_path, suffix):
    write_files(tmp_path, {"café app/go.py": SURROUNDINGS, "café app/go.pyn": SURROUNDINGS})
    arguments = ["--help", "--", "--watch", ""]
    plain = process(sys.executable, os.path.join("café app", "go.py"), *arguments, cwd=tmp_path, input="typed")
    assert plain.code == 7
    assert nola_process("run", f"café app/go{suffix}", *arguments, cwd=tmp_path, input="typed") == plain


@pytest.mark.parametrize(
    "names", [["main.pyn", "main.py"], ["main.py", "src/main.pyn"], ["src/main.pyn", "src/main.py"], ["src/main.py"]]
)
def test_a_folder_runs_its_main_file(tmp_path, names):
    write_files(tmp_path, dict.fromkeys(names, ""))
    assert find_entry(str(tmp_path)) == tmp_path / names[0]


def test_a_folder_with_no_main_file(tmp_path):
    result = nola("run", cwd=tmp_path)
    assert result.code == 1
    assert "no main.pyn or main.py in this folder" in result.err


def test_a_traceback_holds_the_users_frames_only(tmp_path):
    job = "infer def share(n: int) -> float:\n    return 1 / n\n\nask share(0)\n"
    result = nola_process("run", cwd=write_files(tmp_path, {"main.pyn": "import job\n", "job.pyn": job}))
    frames = [os.path.basename(line) for line in result.err.splitlines() if line.startswith("  File")]
    assert frames == ['main.pyn", line 1, in <module>', 'job.pyn", line 4, in <module>', 'job.pyn", line 2, in share']
    assert (result.code, result.err.splitlines()[-1]) == (1, "ZeroDivisionError: division by zero")


def test_a_syntax_error_in_an_imported_module(tmp_path):
    files = {"main.py": "import job", "job.pyn": "quote = ask `a quote for` job rates: int\n"}
    result = nola_process("run", cwd=write_files(tmp_path, files))
    assert result.code == 1
    assert result.err.startswith("job.pyn:1:31: error NOLA1020")
    assert "^^^^^" in result.err


def test_a_coded_error_shows_the_ask_and_its_caller(tmp_path):
    files = {"main.pyn": "def joke():\n    return ask `a joke`\n\njoke()\n", "pyproject.toml": ""}
    result = nola_process("run", cwd=write_files(tmp_path, files))
    assert result.code == 1
    assert result.err.startswith("main.pyn:2: error NOLA3003")
    assert "2 |     return ask `a joke`" in result.err
    assert result.err.endswith("called from main.pyn:4\n")


def test_a_tool_that_raises_shows_its_own_traceback(tmp_path):
    main = "def stock() -> int:\n    return {}['chain']\n\nask `the count` [stock]\n"
    files = {"main.pyn": main, "nola.config.py": config("mock_provider([tool_calls(('stock', {}))])")}
    result = nola_process("run", cwd=write_files(tmp_path, files))
    for said in ("line 2, in stock", "KeyError: 'chain'", "main.pyn:4: error NOLA3021"):
        assert said in result.err
    assert "nola_core" not in result.err


def test_dotenv_is_loaded_before_the_entry_and_real_variables_win(tmp_path):
    files = {"src/main.py": "import os; print(os.environ['A'], os.environ['B'])", ".env": "A=file\nB=file\n"}
    write_files(tmp_path, {**files, "nola.config.py": "raise SystemExit('loaded with no ask')"})
    assert nola_process("run", tmp_path, env={"B": "real"}) == (0, "file real\n", "")


def test_a_dry_run_prints_the_first_request_and_sends_nothing(tmp_path):
    main = """
import sys
from nola_core import configure, gather
from nola_providers import openai

def search(words: str) -> str:
    "Search the stock."

live = openai("m", base_url=sys.argv[1])
configure(model=live)
bike = "red \\x1b[2J"
try:
    ask gather((..`the parts for` bike [search]: list[int]).with_model(live).with_retry(2) for _ in range(3))
except Exception:
    pass
print("went on")
"""
    with serve(chat) as server:
        result = nola_process("run", "--dry-run", ".", server.url, cwd=write_files(tmp_path, {"main.pyn": main}))
    assert (result.code, server.requests) == (0, [])
    assert result.out.count("<task>") == 1
    for said in ("red \\x1b[2J", "Search the stock."):
        assert said in result.out
    assert "went on" not in result.out


LIVE = """
import os, subprocess, sys
from concurrent.futures import ProcessPoolExecutor
from nola_core import configure, gather, using
from nola_providers import openai

live = openai("m", base_url=os.environ["URL"])
"""
CHILD = "from nola_core import ask, configure; configure(force_model=live); ask('a child').run()"


@pytest.mark.parametrize(
    "program",
    [
        "configure(force_model=live)\nask `hi`",
        "with using(force_model=live):\n    ask `hi`",
        "os.environ['NOLA_CONFIG'] = 'other.py'\nask `hi`",
        "with using(force_model=live), ProcessPoolExecutor(1) as pool:\n    ask gather([..`hi`], executor=pool)",
        "subprocess.run([sys.executable, 'child.py'])",
        "subprocess.run([sys.executable, 'child.py'], env={**os.environ, 'NOLA_CONFIG': 'other.py'})",
    ],
    ids=["configure", "using", "another config", "executor", "child", "child with another config"],
)
def test_a_dry_run_sends_nothing_whatever_the_program_configures(tmp_path, program):
    other = f"{LIVE}from nola_core import define_config\nconfig = define_config(live)"
    write_files(tmp_path, {"main.pyn": LIVE + program, "child.py": LIVE + CHILD, "other.py": other})
    with serve(chat) as server:
        result = nola_process("run", "--dry-run", cwd=tmp_path, env={"URL": server.url})
    assert server.requests == []
    assert "<task>" in result.out or "a dry run ends at its first ask" in result.err


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("run main.pyn --dry-run", "nola run --dry-run main.pyn"),
        ("run main.pyn x --model=ollama:a", "nola run --model VENDOR:NAME main.pyn"),
        ("run -m shop --watch", "nola run --watch -m shop"),
        ("record main.pyn --model ollama:a", "nola record --model VENDOR:NAME main.pyn"),
        ("record main.pyn --dry-run", "nola run --dry-run main.pyn"),
        ("console main.pyn --last", "nola console --last"),
    ],
)
def test_an_option_of_nolas_after_the_entry_is_refused(tmp_path, line, fix):
    result = nola(*line.split(), cwd=tmp_path)
    assert result.code == 2 and f"`{fix}`" in result.err


@pytest.mark.parametrize("line", ["run main.py -- --dry-run", "run -- main.py --dry-run", "console . -- --dry-run"])
def test_dashes_pass_an_option_on(tmp_path, line):
    write_files(tmp_path, {"main.py": "import sys; print(sys.argv[1:])"})
    assert "['--dry-run']" in nola_process(*line.split(), cwd=tmp_path).out


@pytest.mark.parametrize("flags", [[], ["--model", "openai:gpt-6.2-sol"]])
def test_a_dry_run_shows_the_vendors_own_request_and_needs_no_key(tmp_path, flags):
    model = "mock_provider([])" if flags else "fallback([record(openai('gpt-6.2-sol'), 'a.jsonl'), mock_provider([])])"
    settings = "from nola_providers import fallback, openai\n" + config(model, "system='Be brief.'")
    write_files(tmp_path, {"main.pyn": "ask `the years`: list[int]", "nola.config.py": settings})
    result = nola_process("run", "--dry-run", *flags, cwd=tmp_path)
    assert result.code == 0 and not (tmp_path / "a.jsonl").exists()
    # This vendor takes only an object as a schema's root, so the list is wrapped in one.
    for said in ("gpt-6.2-sol", "Be brief.", "| the years\n", '"strict": true', '"type": "object"', '"type": "array"'):
        assert said in result.out


def test_a_dry_run_with_no_ask_says_so(tmp_path):
    assert "no request" in nola_process("run", "--dry-run", cwd=write_files(tmp_path, {"main.py": ""})).err


def test_model_keeps_the_rest_of_the_config_and_reaches_children(tmp_path):
    main = (
        "import subprocess, sys\nprint(ask with fast `a`, flush=True)\nsubprocess.run([sys.executable, 'child.py'])\n"
    )
    files = {
        "main.pyn": main,
        "child.py": "from nola_core import ask\nprint(ask('b').run())\n",
        "nola.config.py": config("{'default': mock_provider([]), 'fast': mock_provider([])}", "system='Be brief.'"),
    }
    with serve(chat) as server:
        write_files(tmp_path, {**files, ".env": f"OPENAI_BASE_URL={server.url}"})
        assert nola_process("run", "--model", "openai:qwen3:8b", cwd=tmp_path) == (0, "live\nlive\n", "")
    assert [request.json["model"] for request in server.requests] == ["qwen3:8b"] * 2
    assert all(b"Be brief." in request.body for request in server.requests)


def test_model_keeps_the_cache_of_the_model_that_it_replaces(tmp_path):
    models = "{'default': mock_provider([]), 'bulk': cached(mock_provider([]), 'kept.jsonl')}"
    files = {
        "main.pyn": "print(ask with bulk `a`, ask `b`)",
        "nola.config.py": "from nola_providers import cached\n" + config(models),
    }
    with serve(chat) as server:
        write_files(tmp_path, {**files, ".env": f"OPENAI_BASE_URL={server.url}"})
        for _ in range(2):
            assert nola_process("run", "--model", "openai:m", cwd=tmp_path) == (0, "live live\n", "")
    assert [request.json["messages"][-1]["content"].split()[1] for request in server.requests] == ["a", "b", "b"]


def test_model_needs_no_config(tmp_path):
    write_files(tmp_path, {"main.pyn": "print(ask with fast `a`)", "pyproject.toml": ""})
    with serve(chat) as server:
        result = nola_process("run", "--model=openai:m", cwd=tmp_path, env={"OPENAI_BASE_URL": server.url})
    assert result == (0, "live\n", "")


def start(folder, program):
    write_files(folder, {"main.pyn": program})
    return subprocess.Popen(
        [*NOLA, "run"], cwd=folder, env=environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


@posix_only
def test_ctrl_c_does_not_wait_for_a_busy_thread(tmp_path):
    program = """
import threading, time
threading.Thread(target=time.sleep, args=[100]).start()
try:
    print("ready", flush=True)
    time.sleep(100)
finally:
    print("cleaned up")
"""
    with start(tmp_path, program) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=30) == (b"cleaned up\n", b"")
    assert child.returncode == 130


@posix_only
def test_a_reader_that_leaves_is_no_error_but_a_broken_socket_is(tmp_path):
    with start(tmp_path, "while True: print('line')") as child:
        child.stdout.close()
        assert child.stderr.read() == b""
    with start(tmp_path, "raise BrokenPipeError('the socket')") as child:
        assert b"the socket" in child.communicate()[1]


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_broken_config_is_named_but_not_quoted(tmp_path, flags):
    files = {"main.pyn": "ask `a joke`", "nola.config.py": config("opnai('m', api_key='s3cret')")}
    result = nola_process("run", *flags, cwd=write_files(tmp_path, files))
    assert result.err.startswith("nola.config.py:3: error NOLA3003")
    assert "s3cret" not in result.err


def test_a_script_with_no_suffix_may_use_the_syntax(tmp_path):
    assert nola_process("run", "greet", cwd=write_files(tmp_path, {"greet": "print(`hi`)"})) == (0, "hi\n", "")


@pytest.mark.parametrize("command", ["run", "console", "record"])
@pytest.mark.parametrize(("home", "name"), [("", "shop.__main__"), ("src/", "shop")])
def test_a_package_runs_by_name_with_the_config_of_the_working_directory(tmp_path, command, home, name):
    files = {
        "nola.config.py": config('mock_provider(["hello"])'),
        f"{home}shop/__init__.py": "",
        f"{home}shop/desk.pyn": "def greet():\n    return ask `a greeting`\n",
        f"{home}shop/__main__.pyn": "import sys\nfrom .desk import greet\nprint(greet(), __name__, sys.argv[1:])\n",
    }
    result = nola_process(command, "-m", name, "--", "--watch", cwd=write_files(tmp_path, files))
    assert result.code == 0 and "hello __main__ ['--watch']" in result.out


@pytest.mark.parametrize(
    ("words", "message"), [([], "name of a module"), (["a/b.py"], "name of a module"), (["gone.x"], "no module gone")]
)
def test_a_module_that_cannot_be_run(tmp_path, words, message):
    result = nola_process("run", "-m", *words, cwd=tmp_path)
    assert result.code == 1 and "NOLA3036" in result.err and message in result.err


def test_a_script_installed_elsewhere_is_told_of_the_config_that_it_passed_over(tmp_path):
    files = {"bin/tool.py": "from nola_core import ask\nask('x').run()\n", "app/nola.config.py": "raise SystemExit(9)"}
    result = process(sys.executable, "../bin/tool.py", cwd=write_files(tmp_path, files) / "app")
    assert result.code == 1 and f"NOLA_CONFIG={tmp_path.resolve() / 'app' / 'nola.config.py'}" in result.err


@pytest.mark.parametrize(
    ("source", "advice"),
    [("from . import desk", "nola run -m"), ("ask len(`the words`)", "needs an intent"), ("len('').run()", None)],
)
def test_an_error_of_pythons_with_a_remedy_in_nola(tmp_path, source, advice):
    result = nola_process("run", cwd=write_files(tmp_path, {"main.pyn": source}))
    assert result.code == 1 and "Traceback" in result.err
    assert advice in result.err if advice else "help:" not in result.err
