"use strict";
// The scripts are joined into one, so they share their names. This one has the data, the state and small helpers.
// Stored text reaches the page only as text nodes: the content policy forbids every way to parse it as HTML.

const byId = (id) => document.getElementById(id);
const { kinds, conversations, texts } = JSON.parse(byId("data").textContent);
const conversationNumbers = new Map(conversations.map((conversation, number) => [conversation.name, number]));

const view = {
  conversation: null,
  step: 1,
  firstInChart: 1,
  stepsInChart: 1,
  openPieces: new Set(), // These stay open from step to step.
  query: null, // A RegExp while there is a search.
};

const BATCH = 200; // Rows that are drawn at once.

const number = (value) => Math.round(value).toLocaleString("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const large = (value) => (value < 1e7 ? number(value) : short(value));
const percent = (share) => `${Math.round(share * 100)}%`;
const dollars = (cost) => `$${cost.toFixed(cost < 1 ? 4 : 2)}`;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const sum = (list, size) => list.reduce((total, one) => total + (size(one) ?? 0), 0);
const largest = (list, size) => list.reduce((top, one) => Math.max(top, size(one) ?? 0), 0);

const currentStep = () => view.conversation.steps[view.step - 1];
const formAt = (piece, step) => piece.forms.findLast((form) => form.step <= step);
const cacheNote = (step) => step.cached !== null && `${percent(step.cached / step.tokens)} cached`;
const isReplayed = (conversation) => conversation.totals.models.includes("replay");

/** An element. Children that are empty or false are left out. */
function make(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function button(text, action, className = "") {
  const node = make("button", className, text);
  node.onclick = action;
  return node;
}

function link(text, href) {
  const node = make("a", "", text);
  node.href = href;
  return node;
}

function addressOf(step, name = view.conversation.name) {
  return `#${conversationNumbers.get(name)}/${step}`;
}

/** A link that brings a step into view, with `piece` open if one is given. */
function stepLink(text, step, piece = null) {
  const node = link(text, addressOf(step));
  node.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    visit(step, piece);
  };
  return node;
}

/** The start of a long list, with a button for the rest. */
function batched(list, render) {
  const nodes = list.slice(0, BATCH).map((one) => render(one));
  const rest = list.slice(BATCH);
  if (!rest.length) return nodes;
  const more = button(`${number(rest.length)} more`, showMore, "more");
  function showMore() {
    const added = batched(rest, render);
    more.replaceWith(...added);
    added[0].querySelector("summary, a")?.focus();
  }
  return [...nodes, more];
}

/** Something that opens. Its content is built only then. */
function folded(summary, content, isOpen = false) {
  const node = make("details", "", summary);
  if (isOpen) {
    node.open = true;
    node.append(...content());
  } else {
    node.addEventListener("toggle", () => node.append(...content()), { once: true });
  }
  return node;
}
