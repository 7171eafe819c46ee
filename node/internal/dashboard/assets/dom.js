// Builds elements. A string child always becomes a text node, and the page makes markup in no other
// way, so a peer's text stays text.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// fill replaces an element's children, unless nothing has changed. That keeps focus and selection.
export function fill(element, ...children) {
  const next = build(document.createDocumentFragment(), {}, children).childNodes;
  const now = element.childNodes;
  if (next.length !== now.length || [...next].some((child, i) => !child.isEqualNode(now[i]))) {
    element.replaceChildren(...next);
  }
}

// onChoice calls choose with the data-choice of the button that was clicked inside container.
export function onChoice(container, choose) {
  container.addEventListener("click", (event) => {
    const choice = event.target.closest("[data-choice]")?.dataset.choice;
    if (choice === undefined) return;
    choose(choice);
    container.querySelector("[aria-pressed=true]")?.focus({ preventScroll: true });
  });
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  const present = children.flat(Infinity).filter((child) => child || child === 0);
  element.append(...present.map((child) => (typeof child === "string" ? visible(child) : child)));
  return element;
}

// visible spells out the characters that would hide text or reorder it.
const visible = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
