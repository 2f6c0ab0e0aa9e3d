// node run_pyodide.mjs FOLDER MODULE: run a module of FOLDER under Pyodide, and print what its `main()` gives.
import { fileURLToPath } from "node:url";
import { loadPyodide } from "pyodide";

// Node would quote the line that threw, and in Pyodide that is a megabyte long.
process.on("uncaughtException", (error) => {
  console.error(error.message);
  process.exit(1);
});

const [folder, module] = process.argv.slice(2);
const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const pyodide = await loadPyodide();
const mounts = {
  "/app": folder,
  "/site": here("node_modules/.wheels"),
  "/nola/nola_core": here("../../nola_core"),
  "/nola/nola_providers": here("../../nola_providers"),
};
for (const [inside, outside] of Object.entries(mounts)) pyodide.mountNodeFS(inside, outside);

const run = pyodide.runPythonAsync(`
import os, sys
sys.dont_write_bytecode = True
sys.path += ["/app", "/site", "/nola"]
os.chdir("/app")

import nola_core
nola_core.install()

import ${module}
await ${module}.main()
`);
// Pyodide never clears a timer, so a cancelled timeout would keep Node alive.
process.stdout.write(await run, () => process.exit());
