"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

/** Strings among the children become text nodes, never markup. */
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child != null));
  return element;
}
const list = (items) => make("ul", {}, ...items.map((item) => make("li", {}, item)));
const button = (className, onclick, ...children) => make("button", { type: "button", className, onclick }, ...children);
const place = (at) => `${at.file}:${at.line}`;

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

/** Highlights the places that lie in the first one's file, and writes the labels beside their lines. */
function showSource(places, labels = []) {
  const name = places[0].file;
  if (view.file !== name) {
    const file = Object.hasOwn(data.files, name) ? data.files[name] : {};
    Object.assign(view, { file: name, rows: file.text == null ? [] : highlightedRows(file) });
    byId("file").textContent = name;
    byId("source").replaceChildren(view.rows.length ? "" : "This file's text is not in the report.");
    view.rows.forEach((row) => byId("source").append(row));
  }
  byId("source").querySelectorAll("em").forEach((label) => label.remove());
  byId("source").querySelectorAll(".now").forEach((row) => row.classList.remove("now"));
  const rowOf = (at) => (at.file === name ? view.rows[at.line - 1] : null);
  labels.forEach((at) => rowOf(at)?.append(make("em", {}, `← ${at.label}`)));
  places.forEach((at) => rowOf(at)?.classList.add("now"));
  const row = rowOf(places[0]);
  if (row) byId("source").scrollTop = row.offsetTop - view.rows[0].offsetTop - byId("source").clientHeight / 2;
  chooseLine(places[0].line);
}

// The witness

function picture(story, locations) {
  let current = 0;
  const caption = make("p", { id: "caption", ariaLive: "polite" });
  const mark = (step, cell) => {
    const what = { barrier: `call ${cell.call}`, hang: "stuck", fault: "fault" }[step.kind];
    return make("span", { className: `call ${step.kind}` }, `${what}\nline ${cell.line}`);
  };
  const heads = story.steps.map((_, index) => make("th", { scope: "col" }, button("", () => go(index), index + 1)));
  const lanes = story.lanes.map((lane, row) => {
    const cells = story.steps.map((step) => make("td", {}, step.cells[row] && mark(step, step.cells[row])));
    return make("tr", {}, make("th", { scope: "row" }, lane), ...cells);
  });
  const table = make("table", {}, make("tr", {}, make("th", {}, "step"), ...heads), ...lanes);
  function go(index) {
    current = Math.max(0, Math.min(index, story.steps.length - 1));
    for (const row of table.rows) [...row.cells].forEach((cell, column) => cell.classList.toggle("now", column === current + 1));
    caption.textContent = `${current + 1}. ${story.steps[current].caption}`;
    if (table.isConnected) heads[current].scrollIntoView({ block: "nearest", inline: "nearest" });
    const places = story.steps[current].cells.filter(Boolean);
    showSource(places.length ? places : locations, locations);
  }
  const onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move) go(current + move), event.preventDefault();
  };
  const leftOut = [[story.steps_left_out, "barriers"], [story.lanes_left_out, "groups of threads"]].filter(([count]) => count);
  go(0);
  return make("div", { onkeydown },
    make("h3", {}, `${story.title}, in block ${story.block}`),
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

function patch(suggestion) {
  const line = (text) => make("span", { className: { "+": "added", "-": "removed" }[text[0]] ?? "" }, `${text}\n`);
  return make("div", { id: "patch" }, make("h3", {}, `Suggested patch: ${suggestion.action}`),
    make("pre", { tabIndex: 0 }, ...suggestion.diff.trimEnd().split("\n").map(line)), list(suggestion.verified.map((fact) => `Verified: ${fact}`)));
}

// The lists

function showDetail(...parts) {
  byId("detail").replaceChildren(...parts.filter(Boolean));
  byId("detail").scrollTop = 0;
}

function showFinding({ finding, remarks, reasoning }) {
  const story = finding.witness?.story;
  const where = (at) => make("span", {}, button("link", () => showSource([at], finding.locations), place(at)), ` ${at.label}`);
  showSource(finding.locations.slice(0, 1), finding.locations);
  showDetail(
    make("h2", {}, make("span", { className: finding.severity }, `${finding.severity}[${finding.rule}]`), `: ${finding.message}`),
    list(finding.locations.map(where)),
    story?.steps.length && picture(story, finding.locations), story && hardware(story),
    finding.suggestion && patch(finding.suggestion),
    make("h3", {}, "More"), make("p", {}, reasoning), list(remarks));
}

function showKernel(kernel) {
  const own = data.findings.filter(({ finding }) => finding.kernels.includes(kernel.name));
  const facts = [`${kernel.file}, for ${kernel.arch}`, `synchronises at ${kernel.sync_sites} sites`, kernel.reason,
    kernel.requires.length && `the proof needs ${kernel.requires.join(" && ")}`,
    kernel.verdict === "proved" && "a proof does not cover races, which are searched for"];
  showSource([kernel.definition]);
  showDetail(make("h2", {}, make("span", { className: kernel.verdict }, kernel.verdict), `: ${kernel.name}`), list(facts.filter(Boolean)),
    list(own.map((entry) => button("link", () => showFinding(entry), `${entry.finding.rule} at ${place(entry.finding.locations[0])}`))));
}

const SIGNS = { error: "✖", fault: "✖", warning: "▲", unproven: "?", proved: "✔" };

function item(status, title, subtitle, keywords, show) {
  const element = button("item", () => {
    document.querySelector("[aria-current]")?.removeAttribute("aria-current");
    element.ariaCurrent = "true";
    show();
  }, make("b", { className: status }, `${SIGNS[status]} ${status}`), ` ${title}`, make("small", {}, subtitle));
  return { element, status, text: [status, title, subtitle, ...keywords].join(" ").toLowerCase() };
}

const WORST_FIRST = ["error", "warning", "fault", "unproven", "proved"];
const lists = {
  findings: data.findings.map((entry) => {
    const { severity, rule, locations, kernels, message } = entry.finding;
    return item(severity, rule, place(locations[0]), [...kernels, message], () => showFinding(entry));
  }),
  kernels: data.kernels.map((kernel) => item(kernel.verdict, kernel.name, kernel.file, [], () => showKernel(kernel))),
};

function applyFilter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  for (const [name, items] of Object.entries(lists)) {
    for (const { element, status, text } of items) {
      element.hidden = !(["", status].includes(byId("status").value) && words.every((word) => text.includes(word)));
    }
    byId(`${name}-title`).textContent = `${items.filter(({ element }) => !element.hidden).length} of ${items.length} ${name}`;
  }
}

for (const [name, items] of Object.entries(lists)) {
  items.sort((a, b) => WORST_FIRST.indexOf(a.status) - WORST_FIRST.indexOf(b.status));
  items.forEach(({ element }) => byId(name).append(element));
}
byId("totals").textContent = data.totals;
byId("summary").textContent = data.summary.trim();
byId("omissions").textContent = data.omissions.join("\n\n");
byId("filter").oninput = byId("status").oninput = applyFilter;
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
applyFilter();
document.querySelector(".item")?.click();
