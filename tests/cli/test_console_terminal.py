"""`nola console` on a pseudo-terminal, read through a terminal emulator."""

import contextlib
import os
import select
import subprocess
import time

import pytest

from tests.support.cli import NOLA, environment, write_files

termios = pytest.importorskip("termios")
fcntl = pytest.importorskip("fcntl")
pyte = pytest.importorskip("pyte")

PROGRAM = """
import getpass, os, sys, time
from nola_core import Reply, ask, configure, gather
from nola_core.models.protocol import Provider
from nola_providers import mock_provider

def pause(name):
    while not os.path.exists(name):
        time.sleep(0.01)

class Pausing(Provider):
    name = "slow"
    async def respond(self, request, io):
        pause("text")
        await request.on_text("The chain is worn well past its limit, so it skips under load. Replace ")
        pause("end")
        await request.on_text("it.")
        return Reply("whole")

configure(model=Pausing())
name, word = input("Name: "), getpass.getpass("Word: ")
print(name, len(word), sys.stdout.isatty(), os.get_terminal_size().columns)
ask("advice for", {"name": name}).stream().result
model = mock_provider(lambda request: pause("never") if "late" in request.prompt else "fine")
gather([ask("early" if n < 20 else "late").with_model(model) for n in range(30)]).run()
"""


class Terminal:
    def __init__(self, descriptor, columns):
        self.descriptor, self.screen = descriptor, pyte.Screen(columns, 80)
        self._stream = pyte.ByteStream(self.screen)

    @property
    def text(self):
        return "\n".join(row.rstrip() for row in self.screen.display)

    def expect(self, words, then=b""):
        deadline = time.monotonic() + 60
        while words not in self.text:
            assert time.monotonic() < deadline, f"{words!r} never appeared in:\n{self.text}"
            if select.select([self.descriptor], [], [], 1)[0]:
                self._stream.feed(os.read(self.descriptor, 65536))
        os.write(self.descriptor, then)


@pytest.mark.parametrize(("columns", "colour"), [(60, True), (120, False)])
def test_input_a_spinner_a_stream_a_bar_and_ctrl_c(tmp_path, columns, colour):
    write_files(tmp_path, {"pyproject.toml": "", "main.py": PROGRAM})
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, (80, columns))
    settings, terminal = termios.tcgetattr(ours), Terminal(ours, columns)
    env = environment({"TERM": "xterm", "NO_COLOR": "" if colour else "1", "COLUMNS": "", "LINES": ""})
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, ours)
        stack.callback(os.close, theirs)
        console = subprocess.Popen(
            [*NOLA, "console"],
            cwd=tmp_path,
            env=env,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        stack.callback(console.terminate)
        terminal.expect("Name:", b"Imkx\x7fe\r")
        terminal.expect("Word:", b"hush\r")
        terminal.expect("waiting for slow")
        (tmp_path / "text").touch()
        terminal.expect("Replace")
        (tmp_path / "end").touch()
        terminal.expect("20/30 · 10 running", b"\x03")
        terminal.expect("exit code 130")
        assert console.wait(30) == 130
        assert termios.tcgetattr(ours) == settings

    rows = terminal.text.splitlines()
    assert rows[:4] == ["Name: Imke", "Word:", f"Imke 4 True {columns}", ""]
    assert rows[4].startswith("╭ ask `advice for` name ") and len(rows[4]) == columns
    assert "Replace it.\n╰ ✓ slow" in terminal.text and "━━━ 20 of 30 asks" in terminal.text
    assert not any(trace in terminal.text for trace in ("waiting", "streaming", "running", "hush", "nola;"))
    assert not terminal.screen.cursor.hidden
    assert (terminal.screen.buffer[4][0].fg == "cyan") is colour
