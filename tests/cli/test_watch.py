import contextlib
import os
import queue
import signal
import subprocess
import threading

import pytest

from tests.support.cli import NOLA, config, environment, write_files

pytestmark = pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")


@contextlib.contextmanager
def watching(folder, *flags):
    """Gives the process, and a function that reads on to the next line with some text, or with None, to the end."""
    command = [*NOLA, "run", "--watch", *flags]
    env = environment({"PYTHONUNBUFFERED": "1"})
    with subprocess.Popen(
        command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    ) as watcher:
        lines = queue.Queue()

        def read():
            for line in watcher.stdout:
                lines.put(line)
            lines.put(None)

        def expect(text):
            while (line := lines.get(timeout=60)) is not None:
                if text and text in line:
                    return
            assert text is None

        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        try:
            yield watcher, expect
        finally:
            watcher.terminate()
            reader.join(30)


def test_each_kind_of_edit_reaches_the_next_run(tmp_path):
    kinds = "from pydantic import BaseModel\nclass Rider(BaseModel):\n    name: str\n"
    main = "import os, kinds\nprint('shop', os.environ['SHOP'])\nask `the rider`: kinds.Rider\n"
    write_files(tmp_path, {"src/main.pyn": main, "src/kinds.py": kinds, ".env": "SHOP=north", "nola.config.py": ""})
    with watching(tmp_path, "--dry-run") as (_, expect):
        expect("NOLA3003")
        for edit, shown in [
            ({"nola.config.py": config("mock_provider([])", "system='Be brief.'")}, "Be brief."),
            ({"src/kinds.py": kinds + "    height_cm: int\n"}, '"height_cm"'),
            ({".env": "SHOP=south"}, "shop south"),
            ({"src/main.pyn": "print(`edited`)"}, "edited"),
        ]:
            write_files(tmp_path, edit)
            expect(shown)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_nothing_is_left_running(tmp_path, stop):
    stubborn = "import signal, time; signal.signal(2, signal.SIG_IGN); print('ready'); time.sleep(100)"
    main = f"import subprocess, sys, time\nsubprocess.Popen([sys.executable, '-c', {stubborn!r}])\ntime.sleep(100)\n"
    with watching(write_files(tmp_path, {"main.pyn": main})) as (watcher, expect):
        expect("ready")
        write_files(tmp_path, {"other.py": ""})
        expect("ready")
        watcher.send_signal(stop)
        expect(None)  # The pipe ends only when every process that holds it has.
        assert watcher.wait(30) == 128 + stop
