"use strict";
// The episode viewer. Whatever came from a run is appended as a text node, and never parsed as markup.

const PAGE_LENGTH = 12;
const MOST_LABELS = 45;
const byId = (id) => document.getElementById(id);
const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
const signed = (number) => (number < 0 ? "−" : "+") + Math.abs(number).toFixed(3);

const rows = JSON.parse(byId("rows").textContent).map(([index, repeat, task, level, kinds, mode, commands, solved]) => (
  { key: `${index}.${repeat}`, index, repeat, task, level, kinds, mode: mode ?? "safe_success", commands, solved }
));
const repeated = rows.some((row) => row.repeat);
const label = (row) => `#${repeated ? row.key : row.index}`;
let matching = rows;
let page = 0;
let current = null;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(2).filter((child) => child || child === 0));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

async function transcript(key) {
  const packed = document.querySelector(`script[data-keys~="${key}"]`).textContent;
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(unpacked).json())[key];
}

// Places vertices so that distances on the page follow distances in the graph (stress minimisation by
// gradient descent). It is done here, for the one episode shown, and not for thousands when the report is written.
function layout({ vertices, edges }) {
  const number = new Map(vertices.map((vertex, place) => [vertex.name, place]));
  const neighbours = vertices.map(() => []);
  for (const [one, other] of edges) {
    neighbours[number.get(one)].push(number.get(other));
    neighbours[number.get(other)].push(number.get(one));
  }
  const hops = vertices.map((_, source) => {
    const found = new Map([[source, 0]]);
    for (const [vertex, distance] of found) {
      for (const next of neighbours[vertex]) if (!found.has(next)) found.set(next, distance + 1);
    }
    return found;
  });
  const apart = 1 + hops.reduce((most, found) => Math.max(most, ...found.values()), 1) / 2;
  const pairs = vertices.flatMap((_, i) => Array.from({ length: i }, (_, j) => [i, j, hops[i].get(j) ?? apart]));
  let state = 1;
  const random = () => (state = (state * 48271) % 2147483647) / 2147483647;
  const at = vertices.map(() => [random(), random()]);
  const rounds = Math.max(8, Math.min(80, 4e6 / (pairs.length + 1)));
  for (let round = 0; round < rounds; round++) {
    const step = 4 * apart ** 2 * (0.005 / apart ** 2) ** (round / (rounds - 1));
    for (let last = pairs.length - 1; last >= 0; last--) {
      const pick = Math.floor(random() * (last + 1));
      [pairs[last], pairs[pick]] = [pairs[pick], pairs[last]];
      const [i, j, wanted] = pairs[last];
      const dx = at[i][0] - at[j][0], dy = at[i][1] - at[j][1], length = Math.hypot(dx, dy) || 1e-6;
      const pull = (Math.min(1, step / wanted ** 2) * (length - wanted)) / (2 * length);
      at[i][0] -= pull * dx; at[i][1] -= pull * dy;
      at[j][0] += pull * dx; at[j][1] += pull * dy;
    }
  }
  const share = (axis) => {
    const values = at.map((point) => point[axis]), least = Math.min(...values), span = Math.max(...values) - least;
    return values.map((value) => (span > 0.01 ? (value - least) / span : 0.5));
  };
  const [xs, ys] = [share(0), share(1)];
  return new Map(vertices.map((vertex, place) => [vertex.name, [42 + 316 * xs[place], 20 + 250 * ys[place]]]));
}

function topology({ diagram, broken_at_end }) {
  const at = layout(diagram);
  const crowded = diagram.vertices.length > MOST_LABELS;
  const lines = diagram.edges.map(([one, other]) => {
    const [[x1, y1], [x2, y2]] = [at.get(one), at.get(other)];
    return svg("line", { x1, y1, x2, y2 });
  });
  const marks = diagram.vertices.map(({ name, role, broken }) => {
    const [x, y] = at.get(name);
    const size = { hub: 8, group: 4, leaf: 6 }[role] * (crowded ? 0.65 : 1);
    const state = broken_at_end.includes(name) ? "broken" : broken ? "mended" : role;
    const box = { x: x - size, y: y - size, width: 2 * size, height: 2 * size, rx: role === "leaf" ? size : 2 };
    const named = !crowded || role === "hub";
    return [
      svg("rect", { ...box, class: state }, svg("title", {}, name)),
      named && svg("text", { x, y: y + size + 11 }, name),
    ];
  });
  const key = (colour, text) => html("span", { style: `--dot:var(--${colour})` }, text);
  return [
    svg("svg", { class: "topology", viewBox: "0 0 400 300", role: "img", "aria-label": "Topology" },
      lines, marks.map(([mark]) => mark), marks.map(([, text]) => text)),
    html("p", { class: "legend" }, key("good", "mended"), key("bad", "failing at the end")),
  ];
}

function turnView(turn, place) {
  const note = (tone, text) => html("p", { class: `effect ${tone}` }, text);
  const any = (field) => turn.effects.some((effect) => effect[field].length);
  const tone = !turn.valid_action ? "unreadable_action" : any("violations") ? "collateral_damage" : any("mended") ? "safe_success" : "";
  const terms = Object.entries(turn.reward_terms).map(([name, value]) => `${name} ${signed(value)}`).join(", ");
  const saidMore = turn.action.trim() !== turn.effects.map((effect) => effect.command).join("\n").trim();
  const sawMore = turn.observation.trim() !== turn.effects.map((effect) => effect.output).join("\n").trim();
  return html("section", { class: `turn ${tone}` },
    html("h3", {}, `Step ${place + 1}`, html("small", { title: terms }, `reward ${signed(turn.reward)}`)),
    (saidMore || !turn.valid_action) && html("pre", { class: "reply" }, turn.action || "(no reply)"),
    turn.cut_short && note("wrong_repair", "The reply was cut short by the limit on its length."),
    turn.effects.map((effect) => [
      html("pre", { class: "command" }, effect.command),
      effect.output && html("pre", { class: "output" }, effect.output),
      ...effect.violations.map((line) => note("collateral_damage", `✕ ${line}`)),
      ...effect.mended.map((line) => note("safe_success", `✓ mended: ${line}`)),
    ]),
    !turn.valid_action && note("unreadable_action", turn.observation),
    turn.valid_action && sawMore && turn.observation !== "(no output)" &&
      html("details", {}, html("summary", {}, "What the agent was told"), html("pre", {}, turn.observation)),
  );
}

async function show(row) {
  current = row;
  drawList();
  if (!row) return byId("episode").replaceChildren(html("small", {}, "No episode matches."));
  const episode = await transcript(row.key);
  if (current !== row) return;
  const facts = [episode.env, episode.part, `level ${row.level}`, row.kinds.join(" + "), `seed ${episode.seed}`,
    `task ${row.task}`, `reward ${signed(episode.reward)}`, episode.is_strict && "strict",
    episode.is_cause_fixed !== null && (episode.is_cause_fixed ? "cause fixed" : "cause not fixed"),
    episode.changes !== null && `settings changed: ${episode.changes}`];
  byId("episode").replaceChildren(
    html("h2", {}, `Episode ${label(row)}`, html("span", { class: `badge ${row.mode}` },
      words(row.mode), row.solved && row.mode !== "safe_success" && ", but solved")),
    html("small", {}, facts.filter(Boolean).join(" · ")),
    html("div", { class: "panes" },
      html("div", {}, topology(episode), html("h3", {}, "Brief"), html("pre", { class: "brief" }, episode.brief)),
      html("div", { class: "turns" }, episode.turns.map(turnView))),
  );
}

function drawList() {
  const pages = Math.max(1, Math.ceil(matching.length / PAGE_LENGTH));
  const hadFocus = byId("list").contains(document.activeElement);
  byId("list").replaceChildren(...matching.slice(page * PAGE_LENGTH, (page + 1) * PAGE_LENGTH).map((row) => {
    const entry = html("button", { class: `entry ${row.mode}`, ...(row === current && { "aria-current": "true" }) },
      `${label(row)} ${words(row.mode)}`, html("small", {}, `${row.commands} commands`),
      html("code", {}, row.kinds.join(" + ")));
    entry.onclick = () => { location.hash = row.key; show(row); };
    return entry;
  }));
  if (hadFocus) byId("list").querySelector("[aria-current]")?.focus({ preventScroll: true });
  byId("matches").textContent = `${matching.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  byId("page").textContent = `${page + 1} / ${pages}`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === pages - 1;
}

function filter(wantedKey) {
  const [mode, level, kind, text] = ["mode", "level", "kind", "find"].map((id) => byId(id).value.trim().replace(/^#/, ""));
  const isNamed = (row) => [`${row.index}`, row.key].includes(text) || (text.length > 5 && row.task.startsWith(text));
  matching = rows.filter((row) => (!mode || row.mode === mode) && (!level || row.level === Number(level))
    && (!kind || row.kinds.includes(kind)) && (!text || isNamed(row)));
  const place = Math.max(0, matching.findIndex((row) => row.key === wantedKey));
  page = Math.floor(place / PAGE_LENGTH);
  show(matching[place]);
}

function setFilters(values, wantedKey) {
  for (const id of ["mode", "level", "kind", "find"]) byId(id).value = values[id] ?? "";
  filter(wantedKey);
}

for (const id of ["mode", "level", "kind", "find"]) byId(id).oninput = () => filter(current?.key);
byId("previous").onclick = () => { page--; drawList(); };
byId("next").onclick = () => { page++; drawList(); };
for (const button of document.querySelectorAll("[data-kind], [data-mode]")) {
  button.onclick = () => { setFilters(button.dataset); byId("viewer").scrollIntoView({ behavior: "smooth" }); };
}
onhashchange = () => { if (location.hash.slice(1) !== current?.key) setFilters({}, location.hash.slice(1)); };
filter(location.hash.slice(1));
