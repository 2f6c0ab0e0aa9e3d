"""Commands that are killed, or run out of disk, while they write. At full size, mounting a small disk is tried too."""

import random
import shutil
import subprocess
import sys
import time

import pytest

from nola_providers.ledger.reading import read
from tests.chaos.commands import Job, contents, project
from tests.chaos.size import FULL, SEED
from tests.support.cli import NOLA, environment, nola, nola_process

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups and resource limits")

TIMES = 25 if FULL else 1
LEDGER = "nola.replay.jsonl"
COMMANDS = ["record", "fmt", "build", "ledger prune"]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """A project with a ledger that has something to prune, and a build that is out of date."""
    folder = project(tmp_path_factory.mktemp("start"), 60 if FULL else 10)
    assert nola("build", cwd=folder).code == 0
    for path in folder.glob("part*/*.pyn"):
        path.write_bytes(path.read_bytes() + b"y  =  1\n")
    for _ in range(2):
        assert nola_process("record", cwd=folder).code == 0
    return folder


class Scene:
    """One command's files before and after a run that nothing disturbed."""

    def __init__(self, command, start, scratch):
        self.command, self.start, self.before = command.split(), start, contents(start)
        if command != "record":
            assert nola(*self.command, cwd=shutil.copytree(start, scratch / "calm")).code == 0
            self.after = contents(scratch / "calm")
            assert self.after != self.before

    def fresh(self, folder):
        shutil.rmtree(folder, ignore_errors=True)
        return shutil.copytree(self.start, folder)

    def check(self, folder, output):
        """Nothing is lost, and running the command again finishes the job. Says whether it was cut short."""
        now = contents(folder)
        if self.command == ["record"]:
            assert now[LEDGER].startswith(self.before[LEDGER])
            finished = sum(recording.finished for recording, _ in read(folder / LEDGER))
            assert finished >= 120 + sum(map(str.isdecimal, output.splitlines()))
            assert nola_process("record", cwd=folder).code == 0
            assert sum(recording.finished for recording, _ in read(folder / LEDGER)) == finished + 60
            return finished < 180
        for name in self.before.keys() - {"dist/.nola-build.json"}:
            assert now[name] in (self.before[name], self.after[name]), name
        assert nola_process(*self.command, cwd=folder).code == 0
        assert contents(folder).keys() == self.after.keys()
        assert contents(folder) == self.after
        return now != self.after


@pytest.mark.parametrize("command", COMMANDS)
def test_a_kill_loses_nothing(command, start, tmp_path):
    scene, dice, cut_short = Scene(command, start, tmp_path), random.Random(f"{SEED}{command}"), 0
    for _ in range(TIMES):
        folder = scene.fresh(tmp_path / "work")
        watched = [folder / LEDGER, folder, folder / "dist", folder / "part0"]

        def stamps(watched=watched):
            return [path.stat().st_mtime_ns for path in watched]

        with Job(*scene.command, cwd=folder) as job:
            # Most of a run is start-up, so the clock starts at the first write.
            job.wait_until(lambda first=stamps(): stamps() != first)  # noqa: B008
            time.sleep(dice.random() ** 3 * (0.005 if "prune" in command else 0.08))
            job.process.kill()
            job.process.wait()
            cut_short += scene.check(folder, job.output)
    print(f"\n{command}: {TIMES} kills, {cut_short} in the middle of the work")


def refused(scene, folder, **options):
    done = subprocess.run(
        [*NOLA, *scene.command], cwd=folder, env=environment(), capture_output=True, encoding="utf-8", **options
    )
    assert "Traceback" not in done.stderr and "NOLA2021" not in done.stderr, done.stderr
    assert done.returncode == 0 or (done.returncode == 1 and "disk has room" in done.stderr), done.stderr
    return done


@pytest.mark.parametrize("command", COMMANDS)
def test_a_file_that_cannot_grow_loses_nothing(command, start, tmp_path):
    import resource

    scene, dice = Scene(command, start, tmp_path), random.Random(f"{SEED}{command}")
    size = len(scene.before[LEDGER])
    low, high = {"record": (size, size * 1.4), "ledger prune": (0, size * 0.4)}.get(command, (0, 800))
    for _ in range(TIMES // 3 or 1):
        folder, limit = scene.fresh(tmp_path / "work"), int(dice.uniform(low, high))
        done = refused(scene, folder, preexec_fn=lambda at=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (at, at)))
        assert done.returncode == 1 and scene.check(folder, done.stdout)


@pytest.mark.skipif(not FULL, reason="mounts a file system")
@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_loses_nothing(command, start, tmp_path):
    scene, dice, cut_short = Scene(command, start, tmp_path), random.Random(f"{SEED}{command}"), 0
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs")
    try:
        for room in [0, 0, 1, 2, *(dice.randrange(150) for _ in range(4))]:
            folder = scene.fresh(disk / "work")
            (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - room * 4096))
            done = refused(scene, folder)
            (disk / "filler").unlink()
            assert scene.check(folder, done.stdout) == bool(done.returncode)
            cut_short += done.returncode
    finally:
        subprocess.run(["umount", disk], check=True)
    print(f"\n{command}: 8 full disks, {cut_short} refusals")
    assert cut_short
