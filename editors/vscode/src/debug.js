// Turns a `nola` launch into one for debugpy. debugpy would read a `program` as Python, so it runs Nola as a module.
const vscode = require("vscode");
const { checkPython, findPython, probe, processOptions } = require("./python");

// "Just my code" skips installed packages, but not an editable install of Nola.
const SKIP_NOLA = ["cli", "core", "providers", "router"].map((name) => ({ path: `**/nola_${name}/**`, include: false }));

async function resolveDebugConfiguration(folder, { program = "${file}", args = [], ...rest }) {
  // The launch's own `python` may hold variables that VS Code has yet to fill in, so it cannot be checked.
  const python = rest.python ?? (await findPython(folder));
  if (!rest.python && !(await checkPython(python, folder))) return undefined;
  const hasExtension = vscode.extensions.getExtension("ms-python.debugpy");
  if (!hasExtension && !rest.python && (await probe(python, "debugpy", folder))) {
    vscode.window.showErrorMessage(
      `To debug a .pyn file, install the Python Debugger extension (ms-python.debugpy), or debugpy in ${python}.`,
    );
    return undefined;
  }
  // Only that extension attaches to child processes. Without it they would wait for a debugger for ever.
  const debuggerOptions = hasExtension ? { type: "debugpy" } : { type: "nola", subProcess: false };
  return {
    name: "Nola: current file",
    request: "launch",
    console: "integratedTerminal",
    cwd: folder?.uri.fsPath,
    rules: rest.justMyCode === false ? [] : SKIP_NOLA,
    ...rest,
    ...debuggerOptions,
    python,
    module: "nola_cli",
    args: ["run", program].concat(args),
  };
}

/** For a launch that stays of type `nola`: the debugpy that is installed beside Nola. */
function createDebugAdapterDescriptor({ configuration, workspaceFolder }) {
  const options = processOptions(workspaceFolder);
  return new vscode.DebugAdapterExecutable(configuration.python, ["-m", "debugpy.adapter"], options);
}

module.exports = { createDebugAdapterDescriptor, resolveDebugConfiguration };
