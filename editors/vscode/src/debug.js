// Turns a `nola` launch into a debugpy one. debugpy would read a `program` as Python, so it runs Nola as a module.
const vscode = require("vscode");
const { checkPython, findPython } = require("./python");

async function resolveDebugConfiguration(folder, { program = "${file}", args = [], ...rest }) {
  if (!vscode.extensions.getExtension("ms-python.debugpy")) {
    vscode.window.showErrorMessage("To debug a .pyn file, install the Python Debugger extension (ms-python.debugpy).");
    return undefined;
  }
  // The launch's own `python` may hold variables that VS Code has yet to fill in, so it cannot be checked.
  const python = rest.python ?? (await findPython(folder));
  if (!rest.python && !(await checkPython(python, folder))) return undefined;
  return {
    name: "Nola: current file",
    request: "launch",
    console: "integratedTerminal",
    ...rest,
    type: "debugpy",
    python,
    module: "nola_cli",
    args: ["run", program].concat(args),
  };
}

module.exports = { resolveDebugConfiguration };
