import errno
import io
import os
import subprocess
import sys

import pytest

from nola_cli import app, output
from nola_cli.files import write_atomically
from nola_core import NolaError
from nola_core.diagnostic import Diagnostic
from tests.support.cli import NOLA, environment, nola, nola_process, process, write_files


def test_help_lists_every_command():
    result = nola("--help")
    assert result.code == 0
    assert all(f"\n  {name} " in result.out for name in app.COMMANDS)
    assert "\x1b" not in result.out
    assert nola() == nola("-h") == nola("help") == result


def test_help_imports_no_command_and_no_heavy_library():
    probe = "import sys; from nola_cli.main import dispatch; dispatch(['--help']); print(*sys.modules)"
    loaded = process(sys.executable, "-c", probe).out.split()
    assert "nola_cli.app" in loaded
    assert not {"rich", "pydantic", "nola_cli.commands"} & set(loaded)


@pytest.mark.parametrize("name", app.COMMANDS)
def test_each_command_explains_itself(name):
    result = nola(name, "--help")
    assert result.code == 0
    assert result.out.startswith(f"Usage: nola {name} ")
    assert nola("help", name) == result


def test_version():
    assert nola("--version").out.startswith("nola 0.")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["chek"], "did you mean `nola check`?"),
        (["app.pyn"], "did you mean `nola run app.pyn`?"),
        (["--frob"], "--frob"),
        (["run", "--frob"], "--frob"),
        (["run", "--model"], "--model"),
        (["run", "--model", "opnai:x"], "VENDOR:NAME"),
        (["run", "--model=ollama"], "ollama:llama3.2"),
    ],
)
def test_misuse_exits_2(words, said):
    result = nola(*words)
    assert (result.code, result.out) == (2, "")
    assert said in result.err


def test_a_coded_error_has_no_traceback(tmp_path):
    result = nola("run", "absent", cwd=write_files(tmp_path, {"absent.pyn": ""}))
    assert result == (1, "", "error NOLA3036: there is no file or folder absent\nhelp: did you mean absent.pyn?\n")


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*NOLA, "--help"], stdout=writer, stderr=subprocess.PIPE, env=environment())
    os.close(writer)
    assert done.stderr == b""


def test_output_survives_a_locale_that_is_not_utf8(tmp_path):
    result = nola_process("create", "Łódź", cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"})
    assert result.code == 0
    assert "\\u0141" in result.out


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "no_color", "coloured"), [(Terminal, "", True), (Terminal, "1", False), (io.StringIO, "", False)]
)
def test_colour_is_for_terminals(monkeypatch, stream, no_color, coloured):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)
    shown = stream()
    output.print_diagnostic(Diagnostic("NOLA1020", "two values", "a.pyn", 1, 3, 1, 4, "a b", hint="add words"), shown)
    assert ("\x1b[" in shown.getvalue()) is coloured


@pytest.mark.skipif(os.name == "nt", reason="file modes and links")
def test_an_atomic_write_keeps_the_mode_and_the_link(tmp_path):
    real, link = write_files(tmp_path, {"real": "old"}) / "real", tmp_path / "link"
    real.chmod(0o750)
    link.symlink_to(real)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"new", 0o750)


def test_a_failed_write_loses_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(NolaError, match=r"NOLA3036.*No space"):
        write_atomically(write_files(tmp_path, {"a": "old"}) / "a", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_output_to_a_full_disk_is_a_coded_error():
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*NOLA, "--help"], stdout=full, stderr=subprocess.PIPE, env=environment())
    assert done.returncode == 1
    assert done.stderr.startswith(b"error NOLA3036")
