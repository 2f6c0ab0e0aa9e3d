// Whatever comes from a user, a tool or a model enters the page as a text node, never as markup.
"use strict";

const token = new URLSearchParams(location.search).get("token");
const STAGES = { shortlist: "Shortlist", needle: "Needle", fallback: "Fallback", tools: "Tools", total: "Total" };
const $ = (id) => document.getElementById(id);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

// A JavaScript number would round a long id, so each number keeps the digits that it came with.
const keepDigits = (key, value, context) =>
  typeof value === "number" && context && String(value) !== context.source ? JSON.rawJSON(context.source) : value;
const number = (value) => Number(value.rawJSON ?? value);

async function send(path, body) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  if (!response.ok) throw new Error(await response.text());
  return JSON.parse(await response.text(), keepDigits);
}

function timing(stage, seconds) {
  const skipped = seconds === undefined;
  const ms = skipped ? 0 : number(seconds) * 1000;
  const text = skipped ? "skipped" : ms < 1000 ? `${ms.toFixed(1)} ms` : `${(ms / 1000).toFixed(2)} s`;
  return make("li", skipped ? "skipped" : "", make("div", "label", STAGES[stage]), make("div", "time", text));
}

function rankedTool({ name, score, description }, calls) {
  const bar = make("div", "bar");
  bar.style.width = `${Math.min(Math.max(number(score), 0), 1) * 100}%`;
  return make(
    "li",
    calls.some((call) => call.name === name) ? "called" : "",
    make("div", "row", make("span", "name", name), make("span", "score", number(score).toFixed(2))),
    make("div", "track", bar),
    make("div", "about", description),
  );
}

function block(label, value) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
  return [make("div", "label", label), make("pre", "", text)];
}

function routedCall({ name, args, ran, result, error }) {
  const failed = error !== null;
  const status = !ran ? "not run" : failed ? "failed" : "ran";
  return make(
    "li",
    failed ? "failed" : "",
    make("div", "row", make("span", "name", name), make("span", "badge", status)),
    ...block("Arguments", args),
    ...(failed ? block("Error", error) : ran ? block("Result", result) : []),
  );
}

function show(result) {
  const turnedAway = result.rejected.map((call) => `Turned away ${call}`);
  const notes = [result.jev_error, result.embed_error, result.needle_error, ...turnedAway];
  $("asked").textContent = `“${result.query}”`;
  $("timings").replaceChildren(...Object.keys(STAGES).map((stage) => timing(stage, result.timings[stage])));
  $("ranked-by").textContent = `ranked by ${result.ranked_by}`;
  $("ranking").replaceChildren(...result.ranked.map((tool) => rankedTool(tool, result.calls)));
  $("filled-by").textContent = result.filled_by ? `filled by ${result.filled_by}` : "";
  $("calls").replaceChildren(...result.calls.map(routedCall));
  $("message").textContent = result.message ?? "";
  $("notes").replaceChildren(...notes.filter(Boolean).map((note) => make("li", "", note)));
  $("outcome").hidden = false;
}

function showFault(error) {
  $("fault").textContent = error instanceof TypeError ? "The server did not answer. Is it still running?" : error.message;
  $("fault").hidden = false;
  $("outcome").hidden = true;
}

function setBusy(busy) {
  for (const button of document.querySelectorAll("button")) button.disabled = busy;
  $("run").textContent = busy ? "Routing…" : "Route";
}

$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  if ($("run").disabled) return;
  $("fault").hidden = true;
  setBusy(true);
  send("query", { query: $("query").value }).then(show).catch(showFault).finally(() => setBusy(false));
});

function example(query) {
  const button = make("button", "", query);
  button.addEventListener("click", () => {
    $("query").value = query;
    $("form").requestSubmit();
  });
  return button;
}

send("about").then(({ tools, execute, examples }) => {
  $("about").textContent = `${tools} tool${tools === 1 ? "" : "s"} · ${execute ? "calls really run" : "dry run: nothing runs"}`;
  $("examples").replaceChildren(...examples.map(example));
}).catch(showFault);
