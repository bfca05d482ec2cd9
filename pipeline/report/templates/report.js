"use strict";
// Users' text only ever goes into the page as text nodes.
const percent = (share) => `${(100 * share).toFixed(share && share < 0.001 ? 2 : 1)}%`;
const count = (number) => number.toLocaleString("en");

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// Wraps each match in the node's text, even one that runs across its children.
function markHits(node, pattern) {
  const hits = [...node.textContent.matchAll(pattern)].map((hit) => [hit.index, hit.index + hit[0].length]);
  const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  const pieces = [];
  while (walker.nextNode()) pieces.push(walker.currentNode);
  let start = 0;
  for (const piece of pieces) {
    const text = piece.data;
    const parts = [];
    let done = 0;
    for (const [from, to] of hits.filter(([from, to]) => to > start && from < start + text.length)) {
      const first = Math.max(from - start, 0);
      parts.push(text.slice(done, first), element("span", "hit", text.slice(first, done = to - start)));
    }
    piece.replaceWith(...parts, text.slice(done));
    start += text.length;
  }
}

function setUpDocuments(byId) {
  const PAGE = 12;
  const SEARCHED = ".name, .line p, .words bdi, .source bdi";
  const documents = [...byId("cards").children].map((card) => ({
    card,
    text: [...card.querySelectorAll(SEARCHED)].map((part) => part.textContent).join(" "),
    unseen: card.dataset.unseen ?? "",
    labels: JSON.parse(card.dataset.labels),
    kinds: card.dataset.kinds.split(" "),
  }));
  const [search, label, run, kind] = ["search", "label", "run", "kind"].map(byId);
  let shown = PAGE;

  function withHits(one, terms) {
    if (!terms.length) return one.card;
    const card = one.card.cloneNode(true);
    const pastTheCut = terms.filter((term) => !term.test(one.text)).map((term) =>
      one.unseen.match(new RegExp(`\\S{0,20}${term.source}\\S{0,20}`, "iu"))[0]);
    if (pastTheCut.length) {
      const words = element("bdi", "", pastTheCut.join(" … "));
      card.lastElementChild.before(element("p", "unseen", "In the text that is not shown: ", words));
    }
    const any = new RegExp(terms.map((term) => term.source).join("|"), "giu");
    for (const part of card.querySelectorAll(`${SEARCHED}, .unseen bdi`)) markHits(part, any);
    return card;
  }

  function show() {
    const terms = search.value.split(/\s+/).filter(Boolean).sort((a, b) => b.length - a.length)
      .map((term) => new RegExp(term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "iu"));
    const wanted = label.value && JSON.parse(label.value);
    const kinds = kind.value === "sure" && label.value ? ["sure", "surest_of_label"] : [kind.value];
    const found = documents.filter((one) =>
      terms.every((term) => term.test(one.text) || term.test(one.unseen))
      && (!label.value || (wanted === null ? !one.labels.length : one.labels.includes(wanted)))
      && (!run.value || one.card.dataset.run === run.value)
      && (!kind.value || kinds.some((name) => one.kinds.includes(name))));
    const direction = { "": 0, doubtful: 1, sure: -1 }[kind.value];
    found.sort((a, b) => direction * (a.card.dataset.confidence - b.card.dataset.confidence));
    byId("cards").replaceChildren(...found.slice(0, shown).map((one) => withHits(one, terms)));
    byId("matches").textContent = `${found.length} of ${documents.length} match`;
    byId("more").hidden = found.length <= shown;
  }

  for (const control of [search, label, run, kind]) {
    control.addEventListener("input", () => { shown = PAGE; show(); });
  }
  byId("more").addEventListener("click", () => { shown += 3 * PAGE; show(); });
  return show;
}

function setUpWords(byId) {
  const ENOUGH = 20; // documents: with fewer, one of them makes a tall column
  const { edges, classes, words } = JSON.parse(byId("spread-data").textContent);
  const counts = new Map(words);
  const chooser = byId("word");
  const bounds = [0, ...edges].map((edge) => Math.round(100 * edge));
  const enough = Math.min(ENOUGH, Math.max(...classes.map(([, size]) => size)) / 2);

  function histogram([name, size], bins, tallest) {
    const total = bins.reduce((sum, number) => sum + number);
    const columns = bins.map((number, bin) => {
      const column = element("i", "");
      column.style.height = `${100 * Math.min(number / size / tallest, 1)}%`;
      const slot = element("span", "", column);
      slot.title = `${count(number)} of ${count(size)} documents`;
      slot.dataset.from = bin === edges.length ? `${bounds[bin]}%+` : bounds[bin];
      return slot;
    });
    return element("figure", size < enough ? "few" : "",
      element("h3", "", element("bdi", "", name), element("span", "", `in ${percent(total / size)}`)),
      element("p", "note", `${count(total)} of ${count(size)} document${size > 1 ? "s" : ""}`),
      element("div", "columns", ...columns));
  }

  function show() {
    const table = counts.get(chooser.value) ?? [];
    const tallestOf = (fewest) => Math.max(0, ...table.map((bins, n) =>
      classes[n][1] < fewest ? 0 : Math.max(...bins) / classes[n][1]));
    const tallest = tallestOf(enough) || tallestOf(0);
    byId("spread").replaceChildren(...(tallest
      ? table.map((bins, n) => histogram(classes[n], bins, tallest))
      : [element("p", "note", "No document of the sample has this among its top words.")]));
  }

  chooser.append(...[...counts.keys()].sort().map((word) => new Option(word, word)));
  chooser.value = words[0]?.[0];
  chooser.addEventListener("input", show);
  for (const chip of byId("telling").querySelectorAll("button")) {
    chip.addEventListener("click", () => {
      chooser.value = chip.value;
      show();
      byId("attention").scrollIntoView({ block: "nearest" });
    });
  }
  return show;
}

const models = [...document.querySelectorAll(".model")];
const views = models.flatMap((model) => {
  const byId = (id) => document.getElementById(model.dataset.prefix + id);
  return [byId("cards") && setUpDocuments(byId), byId("spread") && setUpWords(byId)].filter(Boolean);
});

// The address says which model is shown, so that Back and Forward move between them.
function showAll() {
  const target = document.getElementById(location.hash.slice(1));
  const chosen = target?.closest(".model") ?? models[0];
  const wasHidden = chosen.hidden;
  for (const model of models) model.hidden = model !== chosen;
  for (const show of views) show();
  if (wasHidden) target?.scrollIntoView();
}

// On Back and Forward a browser refills the controls after these events, and fires none for that.
for (const name of ["pageshow", "popstate"]) addEventListener(name, () => setTimeout(showAll));
showAll();
