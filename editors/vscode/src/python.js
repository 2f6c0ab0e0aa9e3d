// Which Python to run, and whether it has Nola.
const { execFile } = require("node:child_process");
const os = require("node:os");
const path = require("node:path");
const vscode = require("vscode");

const NOT_INSTALLED = 3;
const PROBE = `import importlib.util, sys; sys.exit(0 if importlib.util.find_spec(sys.argv[1]) else ${NOT_INSTALLED})`;

/** The Python extension's environments, if that extension is installed. */
async function environments() {
  return (await vscode.extensions.getExtension("ms-python.python")?.activate())?.environments;
}

/** The `nola.python` setting, else the interpreter selected for `folder`, else the one on the PATH. */
async function findPython(folder) {
  const setting = vscode.workspace.getConfiguration("nola", folder?.uri).get("python");
  if (setting) {
    const root = folder?.uri.fsPath ?? "";
    const python = setting.replace("${workspaceFolder}", () => root).replace(/^~(?=[\\/])/, os.homedir);
    return /[\\/]/.test(python) ? path.resolve(root, python) : python;
  }
  const known = await environments();
  // A selection may be an environment's folder, so it has to be resolved.
  const selected = await known?.resolveEnvironment(known.getActiveEnvironmentPath(folder?.uri));
  return selected?.executable.uri?.fsPath ?? (process.platform === "win32" ? "python" : "python3");
}

/** Without the safe path, a user's own `types.py` or `json.py` would be imported in place of Python's. */
function processOptions(folder) {
  return { cwd: folder?.uri.fsPath, env: { ...process.env, PYTHONSAFEPATH: "1" } };
}

/** The error, if `python` cannot run or does not have this module. */
function probe(python, name, folder) {
  const options = { ...processOptions(folder), timeout: 30_000 };
  return new Promise((resolve) => execFile(python, ["-c", PROBE, name], options, resolve)).catch((error) => error);
}

/** Whether `python` can run Nola. If not, the user is told why. */
async function checkPython(python, folder) {
  const error = await probe(python, "nola_cli", folder);
  if (!error) return true;
  const problem =
    error.code === NOT_INSTALLED
      ? `Nola is not installed in ${python}. Install it there and run "Nola: Restart Language Server", or select`
      : `Nola could not run ${python} (${error.code ?? error.signal}). Select`;
  // Not awaited: a message stays open until the user closes it.
  vscode.window.showErrorMessage(`${problem} another interpreter with "Python: Select Interpreter" or the nola.python setting.`);
  return false;
}

module.exports = { checkPython, environments, findPython, probe, processOptions };
