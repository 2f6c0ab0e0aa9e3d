// Keeps one language server running, on the Python of the workspace's first folder.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");
const { createDebugAdapterDescriptor, resolveDebugConfiguration } = require("./debug");
const { checkPython, environments, findPython, processOptions } = require("./python");

let client;
let output;
let queue = Promise.resolve();

async function start() {
  if (!vscode.workspace.isTrusted) return;
  const folder = vscode.workspace.workspaceFolders?.[0];
  const python = await findPython(folder);
  if (!(await checkPython(python, folder))) return;
  // Stdio is the default; naming it as the `transport` would add `--stdio` to the arguments.
  const server = { command: python, args: ["-m", "nola_cli", "lsp"], options: processOptions(folder) };
  const documentSelector = [{ language: "nola", scheme: "file" }];
  // The grammar colours keywords, strings and comments, so the server need only colour names.
  const initializationOptions = { hasGrammar: true };
  client = new LanguageClient("nola", "Nola", server, { documentSelector, initializationOptions, outputChannel: output });
  await client.start();
}

async function stop() {
  const old = client;
  client = undefined;
  await old?.dispose();
}

/** Steps run one at a time, so that changes close together never leave two servers. */
function enqueue(step) {
  queue = queue.then(step).catch((error) => output.error(String(error)));
  return queue;
}

function restart() {
  enqueue(stop);
  return enqueue(start);
}

async function activate(context) {
  output = vscode.window.createOutputChannel("Nola", { log: true });
  context.subscriptions.push(
    output,
    vscode.commands.registerCommand("nola.restart", restart),
    vscode.debug.registerDebugConfigurationProvider("nola", { resolveDebugConfiguration }),
    vscode.debug.registerDebugAdapterDescriptorFactory("nola", { createDebugAdapterDescriptor }),
    vscode.workspace.onDidGrantWorkspaceTrust(restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("nola.python") && restart()),
  );
  const follow = async () => (await environments())?.onDidChangeActiveEnvironmentPath(restart, null, context.subscriptions);
  enqueue(follow);
  await restart();
}

module.exports = { activate, deactivate: () => enqueue(stop) };
