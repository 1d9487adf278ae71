"use strict";
// The plan's text comes from users and clouds, so it only ever goes into text nodes.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const FATES = { added: "added", ordered: "on order", removed: "removed", blocked: "cannot go", stays: "stays" };
// With more nodes than this in view, tiles shrink to their bars.
const DENSE_ABOVE = 120;
const PODS_FOUND = 12;
const PODS_NAMED = 20;
// As in the style sheet.
const narrow = matchMedia("(max-width: 760px)");

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  for (const child of children.flat(Infinity)) made.append(child);
  return made;
}

function reasons(list) {
  return list.map(({ message, remedy }, at) => [
    element("p", "", message),
    remedy && remedy !== list[at + 1]?.remedy ? element("p", "fix", `Fix: ${remedy}`) : [],
  ]);
}

function bar({ before, after }) {
  const part = (className, share) => {
    const made = element("i", className);
    made.style.width = `${share * 100}%`;
    return share > 0 ? made : [];
  };
  const change = part(after > before ? "gained" : "lost", Math.abs(after - before));
  return element("span", "bar", part("kept", Math.min(before, after)), change);
}

function card(fate, title, content) {
  if (content.length) byId("remarks").append(element("div", `card ${fate}`, element("h2", "", title), content));
}

function someOf(names, shown) {
  return names.slice(0, shown).join(", ") + (names.length > shown ? ` and ${names.length - shown} more` : "");
}

// The first part of a DNS name, if that tells the node from all others.
function shortNames(names) {
  const first = (name) => name.split(".")[0];
  const alike = Map.groupBy(names, first);
  return new Map(names.map((name) => [name, alike.get(first(name)).length === 1 ? first(name) : name]));
}
const short = shortNames(data.groups.flatMap((group) => group.nodes.map((node) => node.name)));

function entry(node, group) {
  const label = [element("b", "", group.id && node.name.startsWith(`${group.id}-`) ? node.name : short.get(node.name))];
  const tile = element("button", `node ${node.fate}`, label, element("small", "", FATES[node.fate]), node.loads.map(bar));
  tile.title = `${node.name} ${node.verdict}`;
  const words = [node.name, group.id, ...node.reasons.map((reason) => reason.message)].join(" ").toLowerCase();
  const made = { node, tile, words, running: [], arriving: [], leaving: [] };
  tile.onclick = () => select(made);
  return made;
}

const sections = data.groups.map((group) => {
  const entries = group.nodes.map((node) => entry(node, group));
  const title = element("h2", "", group.id ?? "In no group", element("small", "", group.about));
  const view = element("section", "", title, element("div", "nodes", entries.map(({ tile }) => tile)));
  return { id: (group.id ?? "").toLowerCase(), entries, view };
});
const entries = sections.flatMap((section) => section.entries);
const entryOf = new Map(entries.map((it) => [it.node.name, it]));

// Each pod has the nodes that it is on or goes to, the most telling first.
const pods = [];
for (const [node, names] of Object.entries(data.pods.running)) {
  const place = entryOf.get(node)?.node.fate === "removed" ? `ends with ${node}` : `runs on ${node}`;
  for (const name of names) pods.push({ name, place, nodes: [node] });
  if (entryOf.has(node)) entryOf.get(node).running = names;
}
for (const { name, from, to } of data.pods.seated) {
  pods.push({ name, place: from ? `moves from ${from} to ${to}` : `goes to ${to}`, nodes: from ? [from, to] : [to] });
  entryOf.get(to)?.arriving.push(name);
  entryOf.get(from)?.leaving.push(`${name} \u2192 ${to}`);
}
for (const { names, reasons } of data.pods.pending) {
  for (const name of names) pods.push({ name, place: "stays pending", nodes: [], reasons });
}

const details = byId("details");
const nothing = element("p", "faint", "Nothing matches.");
const emptyGroups = sections.filter((section) => section.entries.length === 0);
const folded = element("details", "", element("summary", "faint"), emptyGroups.map(({ view }) => view));
const chosen = new Set();
let selectedTile = null;

function podList(title, lines) {
  return lines.length ? [element("h3", "", title), element("ul", "", lines.map((line) => element("li", "", line)))] : [];
}

function aboutNode({ node, running, arriving, leaving }) {
  return [
    element("h2", "", `${node.name} ${node.verdict}`),
    reasons(node.reasons),
    node.loads.map((load) => element("p", "", `${load.resource}: ${load.text}`, bar(load))),
    podList("Where its pods go", leaving),
    podList("Takes", arriving),
    podList(node.fate === "removed" ? "These end with it" : "Runs", running),
  ];
}

// In a narrow window the details stand in the flow, below what they describe, so that they cover nothing.
function placeDetails() {
  if (!narrow.matches) document.querySelector("main").append(details);
  else (selectedTile ?? byId("found")).after(details);
}

// Shows a node, a pod, both, or with neither nothing.
function select(entry, pod) {
  selectedTile?.removeAttribute("aria-current");
  selectedTile = entry && !entry.tile.hidden ? entry.tile : null;
  selectedTile?.setAttribute("aria-current", "true");
  const aboutPod = pod ? [element("h2", "", `${pod.name} ${pod.place}`), reasons(pod.reasons ?? [])] : [];
  details.replaceChildren(element("div", "", aboutPod, entry ? aboutNode(entry) : []));
  details.hidden = !entry && !pod;
  placeDetails();
}

function selectPod(pod) {
  select(entryOf.get(pod.nodes[0]), pod);
}

function listPods(found) {
  const rows = found.slice(0, PODS_FOUND).map((pod) => {
    const row = element("button", "pod", element("b", "", pod.name), ` ${pod.place}`);
    row.onclick = () => selectPod(pod);
    return row;
  });
  if (found.length > PODS_FOUND) rows.push(element("p", "faint", `${found.length - PODS_FOUND} more pods match.`));
  byId("found").replaceChildren(...rows);
}

function filter() {
  const query = byId("search").value.trim().toLowerCase();
  const partly = query ? pods.filter((pod) => pod.name.toLowerCase().includes(query)) : [];
  const isExact = (pod) => `/${pod.name.toLowerCase()}`.endsWith(`/${query}`);
  const exactPods = partly.filter(isExact);
  const exactNode = entries.find(({ node }) => [node.name, short.get(node.name)].some((it) => it.toLowerCase() === query));
  listPods([...exactPods, ...partly.filter((pod) => !isExact(pod))]);

  // An exact name shows only its own nodes, unless it is a group's too.
  const hasExact = exactPods.length > 0 || exactNode !== undefined;
  const hosts = new Set((hasExact ? exactPods : partly).flatMap((pod) => pod.nodes));
  for (const section of sections) {
    for (const it of section.entries) {
      const matches = hasExact ? it === exactNode || section.id === query : it.words.includes(query);
      it.tile.hidden = (chosen.size > 0 && !chosen.has(it.node.fate)) || !(matches || hosts.has(it.node.name));
    }
    section.view.hidden = section.entries.length
      ? section.entries.every(({ tile }) => tile.hidden)
      : chosen.size > 0 || !section.id.includes(query);
  }
  const shown = entries.filter(({ tile }) => !tile.hidden);
  const empty = emptyGroups.filter(({ view }) => !view.hidden).length;
  folded.hidden = empty === 0;
  folded.firstChild.textContent = empty === 1 ? "1 empty group" : `${empty} empty groups`;
  byId("groups").classList.toggle("dense", shown.length > DENSE_ABOVE);
  nothing.hidden = shown.length + partly.length + empty > 0;

  const notable = ["blocked", "removed", "added"].map((fate) => shown.find(({ node }) => node.fate === fate)).find(Boolean);
  if (exactPods.length) selectPod(exactPods[0]);
  else if (exactNode || !partly.length) select(exactNode ?? notable ?? shown[0]);
  else selectPod(partly[0]);
}

for (const [fate, label] of Object.entries(FATES)) {
  const count = entries.filter(({ node }) => node.fate === fate).length;
  const button = element("button", fate, `${label}: ${count}`);
  button.setAttribute("aria-pressed", "false");
  button.onclick = () => {
    if (!chosen.delete(fate)) chosen.add(fate);
    button.setAttribute("aria-pressed", chosen.has(fate));
    filter();
  };
  if (count > 0) byId("fates").append(button);
}

byId("summary").textContent = data.summary;
byId("price").textContent = data.price;
byId("remarks").append(...data.notes.map((note) => element("p", "faint", note)));
card("removed", "Warnings", reasons(data.warnings));
card("added", "Consolidation", data.consolidation ? [element("p", "", data.consolidation)] : []);
for (const { title, lines } of data.sections) card("ordered", title, lines.map((line) => element("p", "", line)));
const pending = data.pods.pending.map((it) => element("div", "", element("b", "", someOf(it.names, PODS_NAMED)), reasons(it.reasons)));
card("blocked", "Pods that stay pending", pending);
byId("groups").append(...sections.filter((it) => it.entries.length).map(({ view }) => view), folded, nothing);
byId("search").oninput = filter;
narrow.onchange = placeDetails;
filter();
