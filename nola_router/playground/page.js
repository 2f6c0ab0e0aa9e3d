// Whatever comes from a user, a tool or a model enters the page as a text node, never as markup.
// A request is sent once, under an id. After a reload the page only asks what became of that id.
"use strict";

const POLL_MS = 250;
const POLLS_BEFORE_GIVING_UP = 6;
const TOOLS_LISTED = 200;
const REFUSALS = [400, 401, 403, 413, 415];
const STORAGE_KEY = `nola-run:${location.pathname}`;
const ICONS = { good: "✓", warn: "!", bad: "✕", plain: "i" };
const STAGES = { shortlist: "Shortlist", needle: "Needle", fallback: "Model", tools: "Tools" };
const STATUSES = {
  ran: ["good", "Ran"], failed: ["bad", "Ran and failed"], stopped: ["warn", "Stopped while running"],
  proposed: ["plain", "Not run"], "not run": ["warn", "Not run"],
};
const SCORES = {
  local: "A score is how well a tool matches your words, next to the best match, which gets 1.00. It is not a probability.",
  jev: "A score is the probability that this is the right tool, as judged by Jev, a decision model.",
  custom: "The scores come from this router's own ranker. Higher is better.",
};

const token = new URLSearchParams(location.search).get("token");
const $ = (id) => document.getElementById(id);
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const duration = (seconds) => (seconds < 1 ? `${Math.max(1, Math.round(seconds * 1000))} ms` : `${seconds.toFixed(1)} s`);

let about; // The router's tools and settings.
let current = null; // The request that is shown: { id, query, busy, posting, ended }.

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function section(id, title, ...children) {
  return Object.assign(make("section", "", make("h3", "", title), ...children), { id });
}

async function send(path, body) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token.trim()}` }) };
  const response = await fetch(path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

const explain = (error) => (error.status ? error.message : "The server did not answer. Is it still running?");

// Showing a request

function showVerdict(tone, headline, advice, busy = false) {
  current.busy = $("send").disabled = busy;
  $("verdict").className = tone;
  $("icon").textContent = busy ? "" : ICONS[tone];
  // A screen reader announces each change, so text that is the same is left alone.
  if ($("headline").textContent !== headline) $("headline").textContent = headline;
  if ($("advice").textContent !== advice) $("advice").textContent = advice;
  $("asked").textContent = current.query;
  $("controls").hidden = !busy;
  $("run").hidden = false;
  $("steps").hidden = true;
}

function showProgress({ state, seconds, tool, stopping }) {
  const waiting = state === "waiting" && seconds > 1;
  if (stopping) showVerdict("plain", "Stopping…", "A tool that cannot be interrupted has to finish first.", true);
  else if (waiting) showVerdict("plain", "Waiting for an earlier request…", "Requests run one at a time.", true);
  else showVerdict("plain", tool ? `Running ${tool}…` : "Choosing a call…", "You can reload this page safely.", true);
  $("elapsed").textContent = `${Math.floor(seconds)} s`;
  $("stop-earlier").hidden = !waiting;
}

// The tone, what happened, and what to do next.
function verdict({ state, calls, reason, rejected, message, message_by }) {
  const having = (status) => calls.filter((call) => call.status === status);
  const ran = calls.filter((call) => call.ran).length;
  const [failed, stopped, refused] = ["failed", "stopped", "not run"].map((status) => having(status)[0]);
  const before = ran ? `${count(ran, "call")} had already run` : "No call was made";
  const again = ran ? "Sending the request again may repeat what ran." : "You can send the request again.";
  if (stopped) return ["warn", `Stopped while ${stopped.name} was running`, "It may have done some or all of its work. Check before you send this again."];
  if (state === "stopped") return ["warn", `Stopped. ${before}`, again];
  if (state === "failed") return ["bad", `The request failed. ${before}`, `The cause is below. ${again}`];
  if (failed) return ["bad", `${failed.name} ran and failed`, "Its error is below. Nothing ran after it."];
  if (refused) return ["warn", `${refused.name} was not run`, `The reason is below.${ran ? ` ${before}.` : ""}`];
  if (ran && message && message_by !== "model") return ["warn", `Only ${count(ran, "look-up")} ran`, "The model went no further. Try naming exactly what you mean."];
  if (ran) return ["good", `Ran ${calls.map((call) => call.name).join(", then ")}`, message ? "Nothing else ran, whatever the model says below." : ""];
  if (calls.length) {
    const how = about.from_command ? "Start the playground with --execute" : "Give the router execute=True";
    return ["plain", `Would call ${calls.map((call) => call.name).join(", ")}`, `This is a dry run, so nothing ran. ${how} to run calls.`];
  }
  const advice =
    reason === "no model" ? "There is no model to fill in the arguments. See below for how to add one."
    : reason === "no tool" ? "No tool matches this request. Try words from the list of tools."
    : rejected.length ? "What the model proposed failed the checks. Try giving the exact values, such as an id."
    : "Nothing ran. Try rewording the request, or adding what is missing.";
  return ["warn", "No call was made", advice];
}

function callItem({ name, status, args_text, result_text, error }) {
  const [tone, label] = STATUSES[status];
  const block = (title, text) => [make("p", "help", title), make("pre", "", text || "(empty)")];
  return make(
    "li", tone,
    make("div", "row", make("span", "name", name), make("span", "badge", label)),
    ...(args_text === "{}" ? [make("p", "help", "No arguments")] : block("Arguments", args_text)),
    ...(status === "ran" ? block("Result", result_text) : []),
    ...(status === "failed" ? block("Error", error) : status === "not run" ? block("Reason", error) : []),
  );
}

function rankingSection({ ranked, ranked_by, calls }) {
  const best = Math.max(1, ...ranked.map((tool) => tool.score));
  const unmatched = ranked_by === "local" && ranked.every((tool) => tool.score === 0);
  const items = ranked.map(({ name, score, description }) => {
    const bar = make("div", "bar");
    bar.style.width = `${(Math.max(score, 0) / best) * 100}%`;
    const chosen = calls.some((call) => call.name === name);
    return make(
      "li", chosen ? "chosen" : "",
      make("span", "name", name), make("div", "track", bar), make("span", "score", score.toFixed(2)),
      make("p", "help", description),
    );
  });
  const meaning = unmatched ? "No word of your request matches a tool, so all of them score 0." : SCORES[ranked_by];
  return section("ranking", "Tools considered", make("p", "help", meaning), make("ol", "", ...items));
}

function timingDetails({ timings, filled_by, jev_error, embed_error, needle_error }) {
  const stages = Object.keys(STAGES).filter((stage) => stage in timings);
  const notes = [
    stages.map((stage) => `${STAGES[stage]}: ${duration(timings[stage])}`).join(" · "),
    filled_by && `The arguments were filled in by ${filled_by === "needle" ? "Needle" : "the language model"}.`,
    jev_error, embed_error, needle_error && `Needle, an optional local model, was not used: ${needle_error}`,
  ];
  const items = notes.filter(Boolean).map((note) => make("li", "help", note));
  return make("details", "", make("summary", "", `Took ${duration(timings.total)}`), make("ul", "", ...items));
}

function showOutcome(run) {
  const { failure, calls, message, rejected } = run;
  const parts = [
    failure && section(
      "failure", failure.code ? `What went wrong (${failure.code})` : "What went wrong",
      make("pre", "", failure.message + (failure.hint ? `\n\nhelp: ${failure.hint}` : "")),
    ),
    calls.length && section("calls", calls.length > 1 ? "Calls" : "Call", make("ol", "", ...calls.map(callItem))),
    message && !run.reason && section(
      "message", run.message_by === "model" ? "The model said" : "Why it ended", make("blockquote", "", message),
    ),
    rejected.length && section(
      "rejected", "Proposed, but not run",
      make("p", "help", "These calls failed the checks."), make("pre", "", [...new Set(rejected)].join("\n")),
    ),
    run.ranked.length && rankingSection(run),
    "total" in run.timings && timingDetails(run),
  ];
  showVerdict(...verdict(run));
  $("details").replaceChildren(...parts.filter(Boolean));
}

function show(request, run) {
  if (request !== current || !request.busy) return; // A late answer.
  if (run.state === "waiting" || run.state === "running") return showProgress(run);
  showOutcome(run);
  remember(request, true);
}

function remember({ id, query }, ended) {
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ id, query, ended }));
}

// Sending a request, and following it

async function follow(request) {
  current = request;
  $("details").replaceChildren();
  showProgress({ state: "running", seconds: 0 });
  for (let misses = 0, first = true; request.busy; first = false) {
    if (!first || request.posting) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (!request.busy) return;
    try {
      show(request, await send(`runs/${request.id}`));
      misses = 0;
    } catch (error) {
      if (request.ended) {
        // Its outcome was seen before the reload, and the server has restarted since.
        request.busy = $("send").disabled = $("steps").hidden = false;
        $("run").hidden = true;
      } else if (request.busy && !request.posting && ++misses >= POLLS_BEFORE_GIVING_UP) {
        showVerdict("warn", "It is not known whether a call ran", `${explain(error)} Check before you send this again.`);
      }
    }
  }
}

function showFault(text) {
  $("fault").textContent = text;
  $("fault").hidden = !text;
}

function submit(query) {
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const request = { id, query, busy: true, posting: true };
  remember(request, false);
  follow(request);
  send("query", { id, query })
    .then((run) => show(request, run))
    .catch((error) => {
      // Any other fault may have come after the query started, so `follow` goes on asking.
      if (!request.busy || !REFUSALS.includes(error.status)) return;
      showVerdict("bad", "No call was made", error.message);
      remember(request, true);
    })
    .finally(() => (request.posting = false));
}

function fillIn(query) {
  $("query").value = query;
  $("query").focus();
}

$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  const query = $("query").value.trim();
  if (!query || $("send").disabled) return $("query").focus();
  const length = [...query].length;
  if (length > about.max_query) {
    return showFault(`This request has ${count(length, "character")}, and the limit is ${about.max_query.toLocaleString("en")}. Nothing was sent.`);
  }
  showFault("");
  fillIn(""); // So a second click or Enter finds nothing to send, however quickly the first one ends.
  submit(query);
});
// A held Enter must not send what an example or Edit has just put into the box.
$("query").addEventListener("keydown", (event) => event.key === "Enter" && event.repeat && event.preventDefault());
$("edit").addEventListener("click", () => fillIn(current.query));
for (const action of ["stop", "stop-earlier"]) {
  $(action).addEventListener("click", () => send(`runs/${current.id}/${action}`, {}).catch((error) => showFault(explain(error))));
}

// The router's tools and settings

function showTools() {
  const wanted = $("filter").value.trim().toLowerCase();
  const found = about.tools.filter((tool) => `${tool.name} ${tool.description}`.toLowerCase().includes(wanted));
  const items = found.slice(0, TOOLS_LISTED).map(({ name, parameters, description }) =>
    make("li", "", make("p", "name", name, make("span", "", `(${parameters.join(", ")})`)), make("p", "help", description)));
  if (found.length > TOOLS_LISTED) items.push(make("li", "help", `Filter to see the other ${found.length - TOOLS_LISTED}.`));
  $("tools").replaceChildren(...(items.length ? items : [make("li", "help", "No tool has these words.")]));
}

function showAbout() {
  const live = about.execute && about.has_model;
  $("mode").className = `badge ${live ? "warn" : "plain"}`;
  $("mode").textContent = live ? "Live: calls really run" : about.has_model ? "Dry run: nothing runs" : "No model: ranking only";
  $("effect").textContent = `The router ${
    live ? "picks a tool, fills in its arguments and runs it"
    : about.has_model ? "picks a tool and fills in its arguments" : "finds the tools that fit"}.`;
  $("tool-count").textContent = count(about.tools.length, "tool");
  $("filter").hidden = about.tools.length < 8;
  $("filter").addEventListener("input", showTools);
  showTools();

  const buttons = about.examples.map((query) => Object.assign(make("button", "", query), { onclick: () => fillIn(query) }));
  $("examples").replaceChildren(make("span", "help", "Try:"), ...buttons);
  $("examples").hidden = !buttons.length;

  $("no-model").hidden = about.has_model;
  [$("model-advice").textContent, $("model-example").textContent] = about.from_command
    ? ["Stop the command with Ctrl-C, and start it again with one of these options:",
      "# A local model\n--model ollama:NAME\n# With OPENAI_API_KEY set\n--model openai:NAME"]
    : ["Name one in nola.config.py, or give it to the router:", 'Router(tools, fallback_model=openai("NAME"))'];
}

send("about").then((answer) => {
  about = answer;
  showAbout();
  $("send").disabled = false;
  const earlier = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
  if (earlier) follow({ ...earlier, busy: true, posting: false });
}, (error) => showFault(explain(error)));
