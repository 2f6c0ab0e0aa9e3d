// Plain Python gets exactly the scopes that Python's own grammar gives it.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const { test } = require("node:test");
const oniguruma = require("vscode-oniguruma");
const { Registry } = require("vscode-textmate");

const read = (file) => fs.readFileSync(`${__dirname}/${file}`, "utf8");
const FILES = {
  "source.python": "../node_modules/tm-grammars/grammars/python.json",
  "source.pyn": "../syntaxes/pyn.tmLanguage.json",
};
const registry = new Registry({
  onigLib: oniguruma.loadWASM(fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")).buffer).then(() => oniguruma),
  loadGrammar: async (scope) => JSON.parse(read(FILES[scope])),
});

/** Each line, with the scopes of each of its characters. */
async function colour(scope, source) {
  const grammar = await registry.loadGrammar(scope);
  let state = null;
  return source.split(/\r?\n/).map((line) => {
    const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
    state = ruleStack;
    return tokens.flatMap((t) => [...line.slice(t.startIndex, t.endIndex)].map((c) => `${c} ${t.scopes.slice(1)}`));
  });
}

test("plain Python is coloured as Python", async () => {
  const source = read("plain.txt");
  const [ours, python] = [await colour("source.pyn", source), await colour("source.python", source)];
  ours.forEach((line, n) => assert.deepEqual({ line: n + 1, scopes: line }, { line: n + 1, scopes: python[n] }));
});

test("no Nola form is marked invalid or colours the code after it", async () => {
  const after = "def after(x): return x";
  const [expected] = await colour("source.python", after);
  const lines = await colour("source.pyn", `${read("grammar/forms.txt").replace(/^#.*\n/gm, "")}\n${after}`);
  assert.deepEqual(lines.flat().filter((scopes) => scopes.includes("invalid")), []);
  assert.deepEqual(lines.at(-1), expected);
});
