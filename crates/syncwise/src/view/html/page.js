"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

/** Strings among the children become text nodes, never markup. */
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child != null));
  return element;
}
/** A sentence in which backticks mark code. */
const prose = (text) => make("span", {}, ...text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? make("code", {}, part) : part)));
const list = (items) => make("ul", {}, ...items.map((item) => make("li", {}, typeof item === "string" ? prose(item) : item)));
const button = (className, onclick, ...children) => make("button", { type: "button", className, onclick }, ...children);
const place = (at) => `${at.file}:${at.line}`;

/** The clipboard's own interface is missing on pages that are served without TLS. */
function copyButton(title, text) {
  const element = button("copy", () => {
    const fill = (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault());
    document.addEventListener("copy", fill, { once: true });
    if (document.execCommand("copy")) element.textContent = "Copied";
    setTimeout(() => (element.textContent = title), 1500);
  }, title);
  return element;
}

// The source

const TOKEN = /(\/\/.*|\/\*[^]*?\*\/)|("(?:\\.|[^"\\\n])*"|\b\d[\w.]*)|\b(__\w+|(?:thread|block|grid)(?:Idx|Dim))\b|\b(if|else|for|while|do|return|break|continue|switch|case|const|template|typename|struct|static|void|int|unsigned|float|double|bool|auto|volatile|extern)\b|\w+|[^\w\/"]+|[^]/g;
const TOKEN_KINDS = ["comment", "literal", "cuda", "keyword"];
const view = { file: null, rows: [], chosen: 0 };

function highlightedRows(file) {
  const rows = [];
  const startRow = () => {
    const number = rows.length + 1;
    const { runs = "", value } = file.lines[number] ?? {};
    const levels = [runs, value ?? ""].map((level) => make("i", { className: level }, level));
    rows.push(make("div", { className: "line", onclick: () => chooseLine(number) }, ...levels, make("i", { className: "number" }, number)));
    rows.at(-1).dataset.runs = runs;
  };
  startRow();
  for (const [token, ...groups] of file.text.matchAll(TOKEN)) {
    const className = TOKEN_KINDS[groups.findIndex(Boolean)];
    token.split("\n").forEach((part, index) => {
      if (index > 0) startRow();
      rows.at(-1).append(className ? make("span", { className }, part) : part);
    });
  }
  return rows;
}

function chooseLine(number) {
  view.rows[view.chosen - 1]?.classList.remove("chosen");
  view.chosen = Math.max(1, Math.min(number, view.rows.length));
  view.rows[view.chosen - 1]?.classList.add("chosen");
  const known = data.files[view.file]?.lines[view.chosen];
  byId("causes").replaceChildren(known ? list([...known.facts, ...known.causes.map((cause) => `because of ${cause}`)]) : "");
}

/** Highlights the places that lie in the first one's file, and writes the labels under their lines. */
function showSource(places, labels = []) {
  const name = places[0].file;
  if (view.file !== name) {
    const file = Object.hasOwn(data.files, name) ? data.files[name] : {};
    Object.assign(view, { file: name, rows: file.text == null ? [] : highlightedRows(file) });
    byId("file").textContent = name;
    byId("source").replaceChildren(view.rows.length ? "" : "This file's text is not in the report: it is unreadable, or outside the project.");
    view.rows.forEach((row) => byId("source").append(row));
  }
  byId("source").querySelectorAll(".label").forEach((label) => label.remove());
  byId("source").querySelectorAll(".now").forEach((row) => row.classList.remove("now"));
  const rowOf = (at) => (at.file === name ? view.rows[at.line - 1] : null);
  [...labels].reverse().forEach((at) => rowOf(at)?.after(make("div", { className: "label" }, "↑ ", prose(at.label))));
  places.forEach((at) => rowOf(at)?.classList.add("now"));
  chooseLine(places[0].line);
  const row = rowOf(places[0]);
  if (row) byId("source").scrollTop = row.offsetTop - view.rows[0].offsetTop - byId("source").clientHeight / 3;
}

// The witness

function picture(story, locations) {
  let current = 0;
  const caption = make("p", { id: "caption", ariaLive: "polite" });
  const mark = (step, cell) => {
    const what = { barrier: `call ${cell.call}`, hang: "stuck" }[step.kind] ?? step.kind;
    return make("span", { className: `call ${step.kind} ${step.is_intended ? "intended" : ""}` }, [what, step.phase, `line ${cell.line}`].filter(Boolean).join("\n"));
  };
  const heads = story.steps.map((_, index) => make("th", { scope: "col" }, button("", () => go(index), index + 1)));
  const lanes = story.lanes.map((lane, row) => {
    const cells = story.steps.map((step) => make("td", {}, step.cells[row] && mark(step, step.cells[row])));
    return make("tr", {}, make("th", { scope: "row" }, lane), ...cells);
  });
  const status = (step) => (step.is_intended ? "intended" : "happens");
  const statuses = make("tr", { id: "statuses" }, make("th"), ...story.steps.map((step) => make("th", { scope: "col" }, status(step))));
  const table = make("table", {}, make("tr", {}, make("th", {}, "step"), ...heads), statuses, ...lanes);
  function select(index) {
    current = Math.max(0, Math.min(index, story.steps.length - 1));
    for (const row of table.rows) [...row.cells].forEach((cell, column) => cell.classList.toggle("now", column === current + 1));
    caption.replaceChildren(prose(`${current + 1}. (${status(story.steps[current])}) ${story.steps[current].caption}`));
  }
  function go(index) {
    select(index);
    heads[current].scrollIntoView({ block: "nearest", inline: "nearest" });
    const places = story.steps[current].cells.filter(Boolean);
    showSource(places.length ? places : locations, locations);
  }
  const onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move) go(current + move), event.preventDefault();
  };
  const leftOut = [[story.steps_left_out, story.steps.some((step) => step.phase) ? "steps" : "barriers"], [story.lanes_left_out, "groups of threads"]].filter(([count]) => count);
  select(Math.max(0, story.steps.findIndex((step) => step.kind === "write")));
  const key = "A dashed step is intended: the source asks for it, if each barrier waited for just the threads that reach it. " +
    "A solid step really happens, on sm_70 and later.";
  return make("div", { onkeydown },
    make("h3", {}, `${story.title}, in block ${story.block}`),
    story.steps.some((step) => step.is_intended) ? make("p", { className: "hint" }, key) : null,
    make("div", { id: "picture", tabIndex: 0 }, table), caption,
    button("", () => go(current - 1), "← Back"), " ", button("", () => go(current + 1), "Next →"), " ",
    make("small", {}, leftOut.map(([count, what]) => `${count} more ${what} are left out.`).join(" ")),
    make("p", {}, story.pairing));
}

function hardware(story) {
  const row = (ending) => make("tr", {}, make("th", { scope: "row" }, `${ending.hardware} (${ending.model})`), make("td", {}, ending.meaning));
  return make("div", {}, make("h3", {}, "On each generation of GPU, this launch"), make("table", {}, ...story.models.map(row)),
    make("small", {}, "These are simulated. The first model was checked against an H100, and the others follow published descriptions."));
}

function patch({ action, diff, verified }) {
  const line = (text) => make("span", { className: { "+": "added", "-": "removed" }[text[0]] ?? "" }, text);
  // A selection leaves out a block's last line break, and `git apply` needs the patch's.
  const text = make("pre", { tabIndex: 0 }, ...diff.split(/(?<=\n)/).map(line), make("br"));
  return make("div", { id: "patch" }, make("h3", {}, prose(`Suggested patch: ${action}`)),
    copyButton("Copy patch", diff), make("small", {}, prose(" Then paste it into `git apply`.")), text,
    list(verified.map((fact) => `Verified: ${fact}`)));
}

const replay = (command) => make("div", { id: "replay" }, make("h3", {}, "To see it again"),
  copyButton("Copy command", command), make("pre", { className: "wrapped", tabIndex: 0 }, command));

// The lists

function showDetail(...parts) {
  byId("detail").replaceChildren(...parts.filter(Boolean));
  byId("detail").scrollTop = 0;
}

const where = (at, labels) => make("span", {}, button("link", () => showSource([at], labels), place(at)), " ", prose(at.label));

function showFinding({ finding, remarks, reasoning, command }) {
  const story = finding.witness?.story;
  showSource(finding.locations.slice(0, 1), finding.locations);
  showDetail(
    make("h2", {}, make("span", { className: finding.severity }, `${finding.severity}[${finding.rule}]`), ": ", prose(finding.message)),
    list(finding.locations.map((at) => where(at, finding.locations))),
    story?.steps.length && picture(story, finding.locations), story && hardware(story),
    finding.suggestion && patch(finding.suggestion), command && replay(command),
    make("h3", {}, "More"), make("p", {}, prose(reasoning)), list(remarks));
}

function showKernel({ kernel, facts, doubt, next_steps, findings }) {
  const link = ({ id, finding }) => make("a", { href: `#${id}` }, `${finding.rule} at ${place(finding.locations[0])}`);
  showSource([doubt ?? kernel.definition], doubt ? [doubt] : []);
  showDetail(make("h2", {}, make("span", { className: kernel.verdict }, kernel.verdict), `: ${kernel.name}`),
    list([doubt && where(doubt, [doubt]), ...facts].filter(Boolean)),
    findings.length && make("h3", {}, "Its findings"), list(findings.map((index) => link(data.findings[index]))),
    next_steps.length && make("h3", {}, "What to try"), list(next_steps));
}

const SIGNS = { error: "✖", fault: "✖", warning: "▲", unproven: "?", proved: "✔" };

let opened = null;

function open(entry) {
  opened?.element.removeAttribute("aria-current");
  opened = entry;
  if (!entry) {
    showDetail(make("p", {}, "Nothing matches."));
    for (const id of ["file", "source", "causes"]) byId(id).replaceChildren();
    Object.assign(view, { file: null, rows: [] });
    return;
  }
  entry.element.ariaCurrent = "true";
  entry.element.scrollIntoView({ block: "nearest" });
  entry.show();
}

/** Each item has an address of its own. */
function item(id, status, title, subtitle, keywords, show) {
  const element = make("a", { className: "item", href: `#${id}`, onclick: () => open(entry) },
    make("b", { className: status }, `${SIGNS[status]} ${status}`), ` ${title}`, make("small", {}, subtitle));
  const entry = { id, element, status, show, text: [status, title, subtitle, ...keywords].join(" ").toLowerCase() };
  return entry;
}

const WORST_FIRST = ["error", "warning", "fault", "unproven", "proved"];
const lists = {
  findings: data.findings.map((entry) => {
    const { severity, rule, locations, kernels, message } = entry.finding;
    return item(entry.id, severity, rule, place(locations[0]), [...kernels, message], () => showFinding(entry));
  }),
  kernels: data.kernels.map((entry) => item(entry.id, entry.kernel.verdict, entry.kernel.name, entry.kernel.file, [], () => showKernel(entry))),
};
const allItems = () => Object.values(lists).flat();

function applyFilter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  for (const [name, items] of Object.entries(lists)) {
    for (const { element, status, text } of items) {
      element.hidden = !(["", status].includes(byId("status").value) && words.every((word) => text.includes(word)));
    }
    byId(`${name}-title`).textContent = `${items.filter(({ element }) => !element.hidden).length} of ${items.length} ${name}`;
  }
}

function keepOpenItemVisible() {
  if (opened && !opened.element.hidden) return;
  open(allItems().find(({ element }) => !element.hidden));
  if (opened) history.replaceState(null, "", `#${opened.id}`);
}

function followAddress() {
  const named = allItems().find(({ id }) => `#${id}` === location.hash);
  if (named?.element.hidden) byId("filter").value = byId("status").value = "";
  applyFilter();
  if (named && named !== opened) open(named);
  keepOpenItemVisible();
}

for (const [name, items] of Object.entries(lists)) {
  items.sort((a, b) => WORST_FIRST.indexOf(a.status) - WORST_FIRST.indexOf(b.status));
  items.forEach(({ element }) => byId(name).append(element));
}
byId("totals").textContent = data.totals;
byId("summary").append(prose(data.summary.trim()));
data.omissions.forEach((text) => byId("omissions").append(make("p", {}, prose(text))));
byId("filter").oninput = byId("status").oninput = () => (applyFilter(), keepOpenItemVisible());
byId("theme").onclick = () => {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};
const verticalMove = (event) => ({ ArrowUp: -1, ArrowDown: 1 })[event.key];
byId("source").onkeydown = (event) => {
  if (!verticalMove(event)) return;
  event.preventDefault();
  chooseLine(view.chosen + verticalMove(event));
  view.rows[view.chosen - 1]?.scrollIntoView({ block: "nearest" });
};
byId("lists").onkeydown = (event) => {
  if (!verticalMove(event)) return;
  event.preventDefault();
  const shown = [...document.querySelectorAll(".item:not([hidden])")];
  const next = shown[shown.indexOf(event.target) + verticalMove(event)];
  next?.focus();
  next?.click();
};
document.onkeydown = (event) => {
  if (event.key === "/" && event.target !== byId("filter")) byId("filter").focus(), event.preventDefault();
};
window.onhashchange = followAddress;
followAddress();
