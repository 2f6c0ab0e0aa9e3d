"""Install what the browser tests need: npm's Pyodide, and the wheels that Nola needs in it.

Run it with any Python that has pip: `python tests/native/setup_pyodide.py`. Everything goes under node_modules/.
"""

import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
WHEELS = HERE / "node_modules" / ".wheels"
# Those of the Pyodide in package.json.
TARGET = ["--platform", "pyemscripten_2026_0_wasm32", "--python-version", "3.14", "--only-binary=:all:"]
# The same list stands in docs/python-tools.md.
PACKAGES = ["pydantic", "docstring-parser", "httpx"]

if __name__ == "__main__":
    npm = shutil.which("npm") or sys.exit("The browser tests need Node, and npm is not on the PATH.")
    subprocess.run([npm, "install", "--no-audit", "--no-fund", "--no-package-lock"], cwd=HERE, check=True)
    shutil.rmtree(WHEELS, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-warn-conflicts"]
    subprocess.run([*pip, "--target", str(WHEELS), *TARGET, *PACKAGES], check=True)
