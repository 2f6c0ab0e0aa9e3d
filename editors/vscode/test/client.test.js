// The extension against stand-ins for VS Code, the language client and the probe of a Python.
const assert = require("node:assert/strict");
const Module = require("node:module");
const os = require("node:os");
const path = require("node:path");
const { test } = require("node:test");

const root = path.resolve("/shop");
const folder = { uri: { fsPath: root } };
const EXIT_CODES = { bare: 3, gone: "ENOENT" };

async function open(given = {}) {
  const editor = { selected: "chosen", extensions: ["ms-python.python", "ms-python.debugpy"], ...given };
  Object.assign(editor, { errors: [], log: [], running: new Set(), probed: [], on: {} });
  const listen = (name) => (listener) => (editor.on[name] = listener);
  const environments = {
    getActiveEnvironmentPath: () => ({ path: "an environment's folder" }),
    resolveEnvironment: async () => editor.selected && { executable: { uri: { fsPath: editor.selected } } },
    onDidChangeActiveEnvironmentPath: listen("select"),
  };
  const standIns = {
    vscode: {
      commands: { registerCommand: (name, run) => listen(name)(run) },
      debug: {
        registerDebugConfigurationProvider: (type, provider) => listen(type)(provider.resolveDebugConfiguration),
        registerDebugAdapterDescriptorFactory: (type, factory) => listen("adapter")(factory.createDebugAdapterDescriptor),
      },
      DebugAdapterExecutable: class {
        constructor(command, args) {
          this.commandLine = [command, ...args];
        }
      },
      extensions: {
        getExtension: (id) => (editor.extensions.includes(id) ? { activate: async () => ({ environments }) } : undefined),
      },
      window: {
        createOutputChannel: () => ({ error: (line) => editor.log.push(line) }),
        showErrorMessage: (message) => new Promise(() => editor.errors.push(message)),
      },
      workspace: {
        get isTrusted() {
          return !editor.untrusted;
        },
        workspaceFolders: editor.noFolder ? undefined : [folder],
        getConfiguration: (section) => ({ get: (key) => editor[`${section}.${key}`] ?? "" }),
        onDidChangeConfiguration: listen("configure"),
        onDidGrantWorkspaceTrust: listen("trust"),
      },
    },
    "vscode-languageclient/node": {
      LanguageClient: class {
        constructor(id, name, server) {
          this.server = server;
        }
        async start() {
          if (this.server.command === "crashes") throw new Error("crashed");
          editor.running.add(this.server);
        }
        async dispose() {
          if (!editor.running.delete(this.server)) throw new Error("not running");
        }
      },
    },
    "node:child_process": {
      execFile(python, args, options, done) {
        editor.probed.push(python);
        const code = args.at(-1) === editor.missing ? 3 : EXIT_CODES[python];
        setImmediate(done, code ? { code } : null);
      },
    },
  };
  const load = Module._load;
  Module._load = (name, ...rest) => standIns[name] ?? load(name, ...rest);
  for (const name of ["extension", "debug", "python"]) delete require.cache[require.resolve(`../src/${name}`)];
  const extension = require("../src/extension");
  Module._load = load;
  await extension.activate({ subscriptions: [] });
  return Object.assign(editor, extension, { pythons: () => [...editor.running].map((server) => server.command) });
}

test("the server runs on the selected Python until the editor closes", async () => {
  const editor = await open();
  const [{ command, args, options, transport }] = editor.running;
  assert.deepEqual([command, ...args], ["chosen", "-m", "nola_cli", "lsp"]);
  assert.deepEqual([options.cwd, options.env.PYTHONSAFEPATH, transport], [root, "1", undefined]);
  await editor.deactivate();
  assert.deepEqual([editor.pythons(), editor.errors, editor.log], [[], [], []]);
});

const onPath = process.platform === "win32" ? "python" : "python3";
for (const [given, python] of [
  [{ "nola.python": "python3.13" }, "python3.13"],
  [{ "nola.python": ".venv/bin/python" }, path.join(root, ".venv/bin/python")],
  [{ "nola.python": "${workspaceFolder}/my env/python" }, path.join(root, "my env/python")],
  [{ "nola.python": "~/env/python" }, path.join(os.homedir(), "env/python")],
  [{ extensions: [] }, onPath],
  [{ selected: null }, onPath],
  [{ noFolder: true }, "chosen"],
]) {
  test(`the Python for ${JSON.stringify(given)}`, async () => assert.deepEqual((await open(given)).pythons(), [python]));
}

for (const [selected, message] of [
  ["bare", /^Nola is not installed in bare\..*nola\.python/],
  ["gone", /^Nola could not run gone \(ENOENT\)\..*nola\.python/],
]) {
  test(`a ${selected} Python is explained, and another can be selected`, async () => {
    const editor = await open({ selected });
    assert.match(editor.errors[0], message);
    assert.deepEqual(editor.pythons(), []);
    assert.equal(await editor.on.nola(folder, {}), undefined);
    assert.match(editor.errors[1], message);
    editor.selected = "other";
    await editor.on.select();
    assert.deepEqual(editor.pythons(), ["other"]);
  });
}

test("a change of the setting restarts the server, and no other change does", async () => {
  const editor = await open();
  editor["nola.python"] = "set";
  await editor.on.configure({ affectsConfiguration: () => false });
  assert.deepEqual(editor.pythons(), ["chosen"]);
  await editor.on.configure({ affectsConfiguration: (key) => key === "nola.python" });
  assert.deepEqual(editor.pythons(), ["set"]);
});

test("restarts that overlap, after a crash, leave one server", async () => {
  const editor = await open({ selected: "crashes" });
  assert.match(editor.log[0], /crashed/);
  editor.selected = "other";
  await Promise.all([editor.on.select(), editor.on["nola.restart"](), editor.on.select()]);
  assert.deepEqual(editor.pythons(), ["other"]);
});

test("nothing runs until the workspace is trusted", async () => {
  const editor = await open({ untrusted: true });
  assert.deepEqual([editor.probed, editor.pythons()], [[], []]);
  editor.untrusted = false;
  await editor.on.trust();
  assert.deepEqual(editor.pythons(), ["chosen"]);
});

test("F5 with no launch.json debugs the current file", async () => {
  assert.deepEqual(await (await open()).on.nola(folder, {}), {
    name: "Nola: current file",
    type: "debugpy",
    request: "launch",
    console: "integratedTerminal",
    cwd: root,
    rules: ["cli", "core", "providers", "router"].map((name) => ({ path: `**/nola_${name}/**`, include: false })),
    python: "chosen",
    module: "nola_cli",
    args: ["run", "${file}"],
  });
});

test("a launch keeps its options, but debugpy gets no program", async () => {
  const kept = { name: "Shop", cwd: "/", rules: [], request: "launch", console: "internalConsole", python: "${env:PY}", noDebug: true };
  const launch = await (await open()).on.nola(folder, { ...kept, type: "nola", program: "a b.pyn", args: ["-v"] });
  assert.deepEqual(launch, { ...kept, type: "debugpy", module: "nola_cli", args: ["run", "a b.pyn", "-v"] });
});

test("without the debugger extension, F5 runs the debugpy beside Nola", async () => {
  const editor = await open({ extensions: ["ms-python.python"] });
  const configuration = await editor.on.nola(folder, {});
  assert.deepEqual([configuration.type, configuration.subProcess], ["nola", false]);
  assert.deepEqual(editor.on.adapter({ configuration }).commandLine, ["chosen", "-m", "debugpy.adapter"]);
});

test("with neither, F5 says what to install", async () => {
  const editor = await open({ extensions: [], missing: "debugpy" });
  assert.equal(await editor.on.nola(folder, {}), undefined);
  assert.match(editor.errors[0], /ms-python\.debugpy/);
});
