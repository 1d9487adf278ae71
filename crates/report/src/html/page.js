"use strict";
// The plan's text comes from users and clouds, so it only ever goes into text nodes.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const FATES = { added: "added", ordered: "on order", removed: "removed", blocked: "cannot go", stays: "stays" };
// With more nodes than this in view, tiles shrink to their bars.
const DENSE_ABOVE = 120;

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

function select({ node, tile }) {
  document.querySelector("[aria-current]")?.removeAttribute("aria-current");
  tile.setAttribute("aria-current", "true");
  const details = element(
    "div",
    "",
    element("h2", "", `${node.name} ${node.verdict}`),
    reasons(node.reasons),
    node.loads.map((load) => element("p", "", `${load.resource}: ${load.text}`, bar(load))),
    node.arrivals ? element("p", "faint", `Takes ${node.arrivals}`) : [],
  );
  byId("details").replaceChildren(details);
}

function entry(node, group) {
  const label = [element("b", "", element("bdi", "", node.name)), element("small", "", FATES[node.fate])];
  const tile = element("button", `node ${node.fate}`, label, node.loads.map(bar));
  tile.title = `${node.name} ${node.verdict}`;
  tile.onclick = () => select({ node, tile });
  const words = [node.name, group.id, node.arrivals, ...node.reasons.map((reason) => reason.message)];
  return { node, tile, words: words.join(" ").toLowerCase() };
}

const sections = data.groups.map((group) => {
  const entries = group.nodes.map((node) => entry(node, group));
  const title = element("h2", "", group.id ?? "In no group", element("small", "", group.about));
  return { entries, view: element("section", "", title, element("div", "nodes", entries.map(({ tile }) => tile))) };
});
const entries = sections.flatMap((section) => section.entries);
const nothing = element("p", "faint", "No node matches.");
const chosen = new Set();

function filter() {
  const query = byId("search").value.trim().toLowerCase();
  for (const { node, tile, words } of entries) {
    tile.hidden = (chosen.size > 0 && !chosen.has(node.fate)) || !words.includes(query);
  }
  for (const section of sections) {
    section.view.hidden = (chosen.size > 0 || query !== "") && section.entries.every(({ tile }) => tile.hidden);
  }
  const shown = entries.filter(({ tile }) => !tile.hidden).length;
  byId("groups").classList.toggle("dense", shown > DENSE_ABOVE);
  nothing.hidden = shown > 0;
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
const pending = data.pending.map((it) => element("div", "", element("b", "", it.pods), reasons(it.reasons)));
card("blocked", "Pods that stay pending", pending);
byId("groups").append(...sections.map(({ view }) => view), nothing);
byId("search").oninput = filter;
filter();

const first = ["blocked", "removed", "added"].map((fate) => entries.find(({ node }) => node.fate === fate)).find(Boolean);
byId("details").hidden = entries.length === 0;
if (entries.length > 0) select(first ?? entries[0]);
