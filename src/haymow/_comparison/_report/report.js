// Conversations are strangers' text. They reach the page only as text nodes, never as markup.
"use strict";

const COLOURS = ["#59636e", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
const SYMBOLS = ["square-open", "circle", "diamond", "triangle-up", "x", "star", "hexagon"];
const CHART = { displayModeBar: false, responsive: true };
const FONT = { family: "system-ui, sans-serif", size: 13, color: "#1f2328" };
const SHOWN_AT_EACH_END = 3;
const GLIMPSE = 200;

const byId = (id) => document.getElementById(id);
const read = (id) => JSON.parse(byId(id).textContent);
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
// plotly.js reads a few HTML tags in its labels.
const label = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const lacks = (request) => request.lacking ?? [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat()) made.append(child);
  return made;
}

const summary = read("summary");
const policies = [summary.baseline, ...summary.policies];
const chosen = { page: null, policy: Math.min(1, policies.length - 1), call: 0 };

// The summary

function showSummary() {
  const rows = summary.table.map((row, at) =>
    element("tr", "", row.map((cell) => element(at ? "td" : "th", "", cell))));
  byId("measures").append(...rows);
  const list = (parent, texts) => texts.forEach((text) => parent.append(element("li", "", text)));
  list(byId("notes"), summary.notes);
  list(byId("caveats"), summary.caveats);
  list(byId("skipped").querySelector("ul"), summary.skipped);
  byId("skipped").hidden = !summary.skipped.length;
}

function drawTradeoff() {
  const traces = policies.map((policy, at) => ({
    x: [policy.relative_cost],
    y: [policy.recall],
    name: label(policy.name),
    mode: "markers",
    cliponaxis: false,
    marker: { size: 14, color: COLOURS[at % COLOURS.length], symbol: SYMBOLS[at % SYMBOLS.length] },
    hovertemplate: "cost %{x:.2f}, recall %{y:.1%}",
    hoverlabel: { namelength: -1 },
  }));
  const lost = Math.max(0.02, ...policies.map((policy) => 1 - policy.recall));
  const dearest = Math.max(...policies.map((policy) => policy.relative_cost));
  Plotly.newPlot("tradeoff", traces, {
    font: FONT,
    height: 360,
    margin: { l: 70, r: 16, t: 8, b: 48 },
    showlegend: true,
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    xaxis: { title: { text: "Cost (keeping everything is 1)" }, range: [0, dearest * 1.1] },
    yaxis: { title: { text: "Recall" }, tickformat: ".1~%", range: [1 - lost * 1.2, 1 + lost * 0.1] },
  }, CHART);
}

// Tokens for each call

function tokenTraces(requests, policy) {
  // Steps in one shape each: a bar for each of a thousand calls is slow to draw and to zoom.
  const edges = [...requests.keys(), requests.length].map((at) => at + 0.5);
  const shared = { yaxis: `y${policy + 1}`, showlegend: policy === 0 };
  const area = (name, fillcolor, key) => ({
    ...shared, name, fillcolor, legendgroup: name, x: edges,
    y: [...requests, requests.at(-1)].map((request) => request[key] ?? 0),
    mode: "lines", fill: "tozeroy", line: { shape: "hv", width: 0 }, hoverinfo: "skip",
  });
  const points = (kept) => ({
    x: kept.map((at) => at + 1),
    y: kept.map((at) => requests[at].tokens ?? 0),
  });
  const all = [...requests.keys()];
  return [
    area("New input", "#e69f00", "tokens"),
    area("Read from the cache", "#9ecae1", "cached"),
    {
      ...shared, ...points(all), showlegend: false, mode: "lines", line: { width: 0 },
      customdata: requests.map((request) => request.cached ?? 0),
      hovertemplate: "call %{x}: %{y:,} tokens, %{customdata:,} cached<extra></extra>",
      hoverlabel: { bgcolor: "white" }, meta: { policy },
    },
    {
      ...shared, ...points(all.filter((at) => lacks(requests[at]).length)),
      name: "Lacked something", legendgroup: "lack", mode: "markers", hoverinfo: "skip",
      marker: { color: "#cf222e", symbol: "x", size: 7 }, cliponaxis: false,
      showlegend: policy === chosen.page.policies.findIndex((it) => it.some((r) => lacks(r).length)),
    },
  ];
}

function drawTokens() {
  const tracks = chosen.page.policies;
  const peak = (requests) => requests.reduce((most, it) => Math.max(most, it.tokens ?? 0), 1);
  // The policies share a scale. Keeping everything would flatten them, so it has its own.
  const top = Math.max(...tracks.slice(1).map(peak));
  const layout = {
    font: FONT,
    height: 90 + 150 * tracks.length,
    margin: { l: 56, r: 16, t: 40, b: 48 },
    hovermode: "x",
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    xaxis: {
      title: { text: "Model call" }, anchor: `y${tracks.length}`, showgrid: false,
      range: [0.5, chosen.page.calls.length + 0.5], dtick: chosen.page.calls.length < 12 ? 1 : undefined,
    },
    annotations: [],
  };
  tracks.forEach((requests, at) => {
    const domain = [1 - (at + 1) / tracks.length, 1 - (at + 0.22) / tracks.length];
    const range = [0, 1.08 * (at ? top : peak(requests))];
    layout[`yaxis${at ? at + 1 : ""}`] = { domain, range, fixedrange: true, nticks: 4 };
    layout.annotations.push({
      text: `<b>${label(policies[at].name)}</b>`, showarrow: false,
      xref: "paper", x: 0, xanchor: "left", yref: "paper", y: domain[1], yanchor: "bottom",
    });
  });
  Plotly.newPlot("tokens", tracks.flatMap(tokenTraces), layout, CHART);
  byId("tokens").on("plotly_click", ({ points: [point] }) =>
    choose({ policy: point.data.meta.policy, call: point.pointIndex }));
}

function markCall() {
  const x = chosen.call + 1;
  const yref = `y${chosen.policy ? chosen.policy + 1 : ""} domain`;
  const line = { color: FONT.color, width: 1.5 };
  Plotly.relayout("tokens", { shapes: [{ type: "line", x0: x, x1: x, yref, y0: 0, y1: 1, line }] });
}

// What the model saw

function message(number) {
  const [role, tokens, text] = chosen.page.messages[number];
  return { role, tokens, text };
}

const recorded = (origin) => message(chosen.page.history[origin]);

/** Each request holds only what it does not share with the last, so start where none is shared. */
function viewAt(requests, call) {
  const view = [];
  const start = requests.findLastIndex((request, at) => at <= call && !request.same);
  for (const request of requests.slice(start, call + 1)) {
    view.length = request.same ?? 0;
    for (const [origin, length, number] of request.runs ?? []) {
      for (let step = 0; step < length; step++) view.push({ origin: origin + step, number });
    }
  }
  return view;
}

/** The view, with what it dropped put back in its place. */
function fates(view, end) {
  const shown = new Set(view.map((entry) => entry.origin));
  const rows = [];
  let next = 0;
  const dropUpTo = (stop) => {
    for (; next < stop; next++) {
      if (!shown.has(next)) rows.push({ fate: "dropped", origin: next, ...recorded(next) });
    }
  };
  for (const { origin, number } of view) {
    dropUpTo(origin);
    if (number === undefined) {
      rows.push({ fate: "kept", origin, ...recorded(origin) });
    } else if (origin < 0) {
      rows.push({ fate: "added", origin, ...message(number) });
    } else {
      const [now, was] = [message(number), recorded(origin)];
      rows.push({ fate: now.tokens < was.tokens ? "shortened" : "changed", origin, was, ...now });
    }
  }
  dropUpTo(end);
  return rows;
}

/** Its body is made when it is first opened. */
function foldedRow(className, cells, body) {
  const classes = ["fate", "quiet", "", "glimpse", "quiet"];
  const heading = element("summary", "", cells.map((cell, at) => element("span", classes[at], cell)));
  const row = element("details", `row ${className}`, heading);
  row.addEventListener("toggle", () => row.append(element("div", "", body())), { once: true });
  return row;
}

function messageRow({ fate, origin, role, tokens, text, was }) {
  const size = was ? `${count(was.tokens)} → ${count(tokens)}` : count(tokens);
  const place = origin < 0 ? "" : `#${origin + 1}`;
  return foldedRow(fate, [fate, place, role, text.slice(0, GLIMPSE), size], () => [
    element("pre", "", text),
    ...(was ? [element("div", "quiet", "As recorded:"), element("pre", "", was.text)] : []),
  ]);
}

function runOfRows(run) {
  if (run.length <= 2 * SHOWN_AT_EACH_END + 1) return run.map(messageRow);
  const middle = run.slice(SHOWN_AT_EACH_END, -SHOWN_AT_EACH_END);
  const tokens = middle.reduce((sum, row) => sum + row.tokens, 0);
  const cells = [run[0].fate, "", "", `… ${count(middle.length)} more`, count(tokens)];
  return [
    ...run.slice(0, SHOWN_AT_EACH_END).map(messageRow),
    foldedRow(`run ${run[0].fate}`, cells, () => middle.map(messageRow)),
    ...run.slice(-SHOWN_AT_EACH_END).map(messageRow),
  ];
}

function lackingItem([text, origin]) {
  const source = element("span", "quiet", ` last seen in #${origin + 1}`);
  return element("li", "", element("code", "", text), source);
}

function showRequest() {
  const requests = chosen.page.policies[chosen.policy];
  const request = requests[chosen.call];
  const [start, end] = chosen.page.calls[chosen.call];
  const rows = fates(viewAt(requests, chosen.call), start);
  const runs = [];
  const tally = {};
  for (const row of rows) {
    tally[row.fate] = (tally[row.fate] ?? 0) + 1;
    if (runs.at(-1)?.[0].fate === row.fate) runs.at(-1).push(row);
    else runs.push([row]);
  }
  const tallied = Object.entries(tally).map(([fate, number]) => `${count(number)} ${fate}`);
  byId("request").textContent = [
    `Call ${count(chosen.call + 1)} of ${count(requests.length)}:`,
    `${counted(request.tokens ?? 0, "token")}, ${count(request.cached ?? 0)} of them cached.`,
    `Messages: ${tallied.join(", ") || "none"}.`,
    request.taskLost ? "It does not hold the user's first request." : "",
    request.repaired ? "It parts a tool call from its result, and needed repair." : "",
  ].join(" ").trim();
  byId("view").replaceChildren(element("div", "", runs.flatMap(runOfRows)));
  const lacking = lacks(request).map(lackingItem);
  byId("lacking").replaceChildren(...(lacking.length ? lacking : [element("li", "quiet", "Nothing")]));
  const response = chosen.page.history.slice(start, end).map((number) => message(number).text);
  byId("response").replaceChildren(element("pre", "", response.join("\n")));
}

// Choosing

function choose(change) {
  Object.assign(chosen, change);
  chosen.call = Math.max(0, Math.min(Math.floor(chosen.call) || 0, chosen.page.calls.length - 1));
  byId("policy").value = chosen.policy;
  byId("call").value = byId("slider").value = chosen.call + 1;
  byId("next-lack").disabled = nextLack() < 0;
  showRequest();
  markCall();
}

function nextLack() {
  const requests = chosen.page.policies[chosen.policy];
  const after = (call) => requests.findIndex((it, at) => at > call && lacks(it).length);
  return after(chosen.call) < 0 ? after(-1) : after(chosen.call);
}

function openConversation(index) {
  chosen.page = read(`data-${index}`);
  byId("call").max = byId("slider").max = chosen.page.calls.length;
  drawTokens();
  chosen.call = -1;
  choose({ call: nextLack() < 0 ? chosen.page.calls.length - 1 : nextLack() });
}

summary.index.forEach(([name, calls], at) =>
  byId("conversation").add(new Option(`${name} (${counted(calls, "call")})`, at)));
policies.forEach((policy, at) => byId("policy").add(new Option(policy.name, at)));
byId("conversation").addEventListener("change", (event) => openConversation(event.target.value));
byId("policy").addEventListener("change", (event) => choose({ policy: Number(event.target.value) }));
byId("call").addEventListener("change", (event) => choose({ call: event.target.value - 1 }));
byId("slider").addEventListener("input", (event) => choose({ call: event.target.value - 1 }));
byId("next-lack").addEventListener("click", () => choose({ call: nextLack() }));

showSummary();
drawTradeoff();
openConversation(0);
