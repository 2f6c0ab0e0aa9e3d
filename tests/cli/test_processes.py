import multiprocessing

import pytest

from tests.support.cli import nola_process, write_files

CONFIG = """
from nola_core import define_config
from nola_providers import mock_provider

config = define_config(model=mock_provider(lambda request: {"name": request.prompt.split()[-3]}))
"""
PROGRAM = """
import multiprocessing, pickle, sys
from pydantic import BaseModel

class Rider(BaseModel):
    name: str

def rider_in(message):
    return ask `the rider in` message: Rider, sys.argv[1]

if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        [(rider, argument)] = pool.map(rider_in, ["Imke"])
    assert type(rider) is Rider
    print(pickle.loads(pickle.dumps(rider)), argument)
"""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_pool_runs_the_functions_of_a_pyn_entry(tmp_path, method):
    write_files(tmp_path, {"project/nola.config.py": CONFIG, "bin/my-app.v2.pyn": PROGRAM, "bin/pyproject.toml": ""})
    result = nola_process("run", "../bin/my-app.v2.pyn", method, cwd=tmp_path / "project")
    assert result == (0, f"name='Imke' {method}\n", "")


def test_a_spawned_child_of_a_py_entry_finds_the_same_config(tmp_path):
    program = PROGRAM.replace("ask `the rider in` message: Rider", "ask('in', {'m': message}, returns=Rider).run()")
    files = {"project/nola.config.py": CONFIG, "bin/app.py": f"from nola_core import ask\n{program}"}
    result = nola_process("run", "../bin/app.py", "spawn", cwd=write_files(tmp_path, files) / "project")
    assert result == (0, "name='Imke' spawn\n", "")


def test_a_dry_run_in_a_pool_ends(tmp_path):
    result = nola_process("run", "--dry-run", ".", "spawn", cwd=write_files(tmp_path, {"main.pyn": PROGRAM}))
    assert "the rider in" in result.out
    assert "nothing was sent" in result.err
