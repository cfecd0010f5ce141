"use strict";
const REFRESH_MS = 1000;
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
const PLOT = { left: 48, top: 6, width: 246, height: 120 };

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const count = (value) => value.toLocaleString("en");
const number = (value) => String(Number(value.toPrecision(2)));
// Arms may have any name, such as "constructor", which every object inherits.
const lookUp = (object, name) => (object && Object.hasOwn(object, name) ? object[name] : null);

// Strings become text nodes, so no name is ever read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function duration(seconds) {
  const [unit, size] = UNITS.find(([, each]) => seconds >= 2 * each) ?? UNITS.at(-1);
  const amount = Math.max(1, Math.round(Number((seconds / size).toPrecision(2))));
  return `${count(amount)} ${unit}${amount === 1 ? "" : "s"}`;
}

// Only what has changed is replaced, so that a selection or a scrolled table survives a refresh.
function update(parent, children) {
  const shown = [...parent.childNodes];
  for (const extra of shown.slice(children.length)) extra.remove();
  children.forEach((fresh, index) => {
    const old = shown[index];
    if (old?.open && fresh.nodeName === "DETAILS") fresh.open = true;
    if (!old) parent.append(fresh);
    else if (old.cloneNode().isEqualNode(fresh.cloneNode())) update(old, [...fresh.childNodes]);
    else old.replaceWith(fresh);
  });
}

function liftPicture(bar, margin) {
  const at = (place) => `${100 * place}%`;
  const rule = (kind, place) => shape("line", { class: kind, x1: at(place), x2: at(place), y2: "100%" });
  const parts = [rule("no-change", 0.5), ...(margin === null ? [] : [rule("margin", margin)])];
  if (bar) {
    parts.push(shape("line", { class: "interval", x1: at(bar.low), x2: at(bar.high), y1: "50%", y2: "50%" }));
    parts.push(shape("circle", { cx: at(bar.mean), cy: "50%", r: 4.5 }));
    if (bar.low === 0) parts.push(shape("text", { x: 0, y: "50%", "text-anchor": "end" }, "‹"));
    if (bar.high === 1) parts.push(shape("text", { x: "100%", y: "50%" }, "›"));
  }
  return shape("svg", { "aria-hidden": true }, ...parts);
}

function liftRow({ arm, mean, change, also, bar, state, tone }, table) {
  const figures = change.estimate ? [element("strong", "", change.estimate), " ", element("span", "", `(${change.interval})`)] : [];
  if (also.estimate) figures.push(element("small", "", `${also.estimate} (${also.interval})`));
  return element(
    "tr",
    tone,
    Object.assign(element("th", "arm", arm), { title: arm }),
    element("td", "level", mean || "–"),
    element("td", "change", ...figures),
    element("td", "picture", table.heading && liftPicture(bar, table.margin)),
    element("td", "state", state),
  );
}

function liftTable(table) {
  const headings = [
    element("th", "arm"),
    element("th", "level", "mean"),
    element("th", "change", table.heading && `${table.heading} (interval)`),
    element("th", "picture", ...table.ends.map((text) => element("span", "", text))),
    element("th", "state"),
  ];
  const rows = table.rows.map((row) => liftRow(row, table));
  return [
    element("h3", "", element("bdi", "", table.metric), " ", element("small", "", table.about)),
    element("table", "lifts", element("thead", "", element("tr", "", ...headings)), element("tbody", "", ...rows)),
  ];
}

function armRow({ name, state, cells }) {
  return element("tr", state, element("th", "", name), ...Object.values(cells).map((text) => element("td", "", text || "–")));
}

// An arm has no gap while it leads, so its history comes in stretches.
function stretchesOf(arm, history) {
  const stretches = [[]];
  for (const { time, gaps } of history) {
    const gap = lookUp(gaps, arm);
    if (gap) stretches.at(-1).push({ time, ...gap });
    else stretches.push([]);
  }
  return stretches.filter((stretch) => stretch.length);
}

// The first intervals are very wide, so the later ones set the scale.
function chartRange(history) {
  const later = history.slice(Math.floor(history.length / 4)).flatMap((point) => Object.values(point.gaps));
  const least = Math.min(0, ...later.map((gap) => gap.low));
  const greatest = Math.max(0, ...later.map((gap) => gap.high));
  const margin = (greatest - least) / 10 || 1;
  return [least - margin, greatest + margin];
}

function chart(arm, status) {
  const { history, now } = status.progress;
  const [least, greatest] = chartRange(history);
  const [first, last] = [history[0].time, history.at(-1).time];
  const x = (time) => (PLOT.width * (time - first)) / (last - first);
  const y = (value) => (PLOT.height * (greatest - value)) / (greatest - least);
  const path = (points, part) => points.map((point) => `${x(point.time)},${y(point[part])}`).join(" ");
  const label = (text, left, top, anchor) => shape("text", { x: left, y: top, "text-anchor": anchor }, text);
  const ago = (time) => (now - time < 2 ? "now" : `${duration(now - time)} ago`);
  const box = { x: PLOT.left, y: PLOT.top, width: PLOT.width, height: PLOT.height };
  const drawn = stretchesOf(arm, history).flatMap((points) => [
    shape("polygon", { class: "band", points: `${path(points, "high")} ${path([...points].reverse(), "low")}` }),
    shape("polyline", { class: "mean", points: path([points[0], ...points], "mean") }),
  ]);
  const [labelsEnd, bottom] = [PLOT.left - 4, PLOT.top + PLOT.height];
  const picture = shape(
    "svg",
    { viewBox: "0 0 300 146", role: "img", "aria-label": `How far ${arm} has been behind the leader` },
    shape("rect", { class: "frame", ...box }),
    shape("svg", box, ...drawn, shape("line", { class: "zero", x1: 0, x2: PLOT.width, y1: y(0), y2: y(0) })),
    label(number(greatest), labelsEnd, PLOT.top + 6, "end"),
    label("0", labelsEnd, PLOT.top + y(0) + 4, "end"),
    label(ago(first), PLOT.left, bottom + 15, "start"),
    label(ago(last), PLOT.left + PLOT.width, bottom + 15, "end"),
  );
  return element("figure", status.candidates.includes(arm) ? "" : "out", element("figcaption", "", arm), picture);
}

function charts(status) {
  const { history } = status.progress;
  if (history.length < 2) return [];
  const latest = history.at(-1).gaps;
  return Object.keys(status.rewards).filter((arm) => lookUp(latest, arm)).map((arm) => chart(arm, status));
}

function timeLeft(status) {
  if (status.decided || status.status !== "running" || status.best_arm === null) return "";
  const seconds = status.progress.seconds_left;
  if (seconds === null) return "It is too early, or too close, to say how long this will take.";
  if (seconds === 0) return `The gaps are wide enough, ${status.held.length ? "but the answer is held" : "so a certificate is near"}.`;
  const hold = status.held.length ? ", and longer while the answer is held" : "";
  return `Roughly ${duration(seconds)} left at today's traffic, if the gaps stay as they are${hold}.`;
}

function facts(status) {
  return [
    status.status,
    status.policy,
    `${count(status.choices)} choices here`,
    `${count(status.pending)} pending`,
    ...(status.error_bound === null ? [] : [`error bound ${number(status.error_bound)}`]),
  ].join(" · ");
}

const items = (texts) => texts.map((text) => element("li", "", text));
const paragraphs = (texts) => texts.map((text) => element("p", "", text));

function section(status) {
  const made = byId("experiment").content.firstElementChild.cloneNode(true);
  const fill = (selector, ...children) => made.querySelector(selector).append(...children);
  const { words } = status.progress;
  const { briefing } = words;
  made.querySelector(".verdict").classList.add(briefing.action);
  fill(".title", briefing.title);
  fill(".answer", briefing.verdict);
  fill(".period", briefing.period);
  fill(".reasons", ...paragraphs(briefing.reasons));
  fill(".time-left", timeLeft(status));
  fill(".serving", briefing.serving);
  fill(".cautions", ...items([...briefing.cautions, ...briefing.warnings]));
  fill(".metrics", ...briefing.metrics.flatMap(liftTable));
  fill(".exceptions ul", ...items(briefing.exceptions.places));
  fill(".exceptions p", briefing.exceptions.advice);
  fill(".exceptions pre", briefing.exceptions.command);
  fill(".promise", briefing.promise);
  fill(".small-print", ...paragraphs(briefing.small_print));
  fill(".waiting", status.waiting_for && !status.decided ? `Waiting for ${status.waiting_for}.` : "");
  fill(".facts", facts(status));
  fill(".arms thead tr", ...["arm", ...Object.keys(words.arms[0].cells)].map((text) => element("th", "", text)));
  fill(".arms tbody", ...words.arms.map(armRow));
  fill(".table-note", words.table_note);
  fill(".charts", ...charts(status));
  return made;
}

function neighbour([name, link]) {
  if (link.connected) return element("li", "", `${name}: connected`);
  return element("li", "silent", `${name}: silent for ${duration(link.silent_seconds)}`);
}

function siteRow([name, { state, release, choices, links_down: down }]) {
  const texts = [state, release, choices === null ? "" : count(choices), down.join(", ")];
  const isTroubled = down.length > 0 || state === "failed" || state === "unreachable";
  return element("tr", isTroubled ? "silent" : "", element("th", "", name), ...texts.map((text) => element("td", "", text || "–")));
}

function show({ site, sites, neighbours, warnings, experiments }) {
  document.title = byId("title").textContent = `meshbandit at ${site ?? "a site yet to be named"}`;
  byId("neighbours").replaceChildren(...Object.entries(neighbours).map(neighbour));
  byId("sites").replaceChildren(...Object.entries(sites).map(siteRow));
  byId("warnings").replaceChildren(...items(warnings));
  byId("empty").hidden = experiments.length > 0;
  const runningFirst = [...experiments].sort((a, b) => (b.status === "running") - (a.status === "running"));
  update(byId("experiments"), runningFirst.map(section));
  main.hidden = false;
}

async function refresh() {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let [problem, response, body] = [""];
  try {
    response = await fetch("experiments", { headers, signal: AbortSignal.timeout(10 * REFRESH_MS) });
    body = await response.json();
    byId("login").hidden = response.status !== 401;
    if (response.status === 401) problem = token ? "That token is wrong." : "This agent needs its token.";
    else if (!response.ok) problem = `No status: ${body.error}.`;
  } catch {
    problem = "The agent does not answer. Trying again.";
  }
  // Each experiment costs the agent time that it could spend on choices.
  setTimeout(refresh, REFRESH_MS * Math.max(1, (body?.experiments?.length ?? 0) / 5));
  if (byId("problem").textContent !== problem) byId("problem").textContent = problem;
  main.classList.toggle("stale", problem !== "");
  if (!problem) show(body);
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  event.target.reset();
});
refresh();
