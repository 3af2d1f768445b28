// The factory's definitions by kind and folder. It is one stop for Tab, and the arrow keys move within it.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { breakable } from "../shapes.js";
import { action } from "../widgets.js";
import { button, editLink, picture, show, tool } from "./parts.js";
import { createDialog, undoOnFiles } from "./resources.js";
import { all, draftOf, KINDS, studio } from "./store.js";

// A kind with more definitions than this starts with its folders closed.
const MANY = 24;
const MOST_FOUND = 60;
// Whether each kind or folder is open, once the user has chosen, or it has held the open definition.
const opened = new Map();
const state = { search: "" };

const isCurrent = ({ kind, name }) =>
  studio.route.kind === kind && studio.route.name?.toLowerCase() === name.toLowerCase();
const indented = (depth) => ({ paddingLeft: `${8 + depth * 12}px` });

function item(entry, depth) {
  const { kind, name, type } = entry;
  return h(
    "a.entry",
    {
      href: editLink(kind, name),
      style: indented(depth),
      title: [name, type].filter(Boolean).join("\n"),
      tabindex: -1,
      "aria-current": isCurrent(entry) && "page",
      onclick: ({ detail }) => void (studio.wantsFocus = detail === 0),
    },
    icon(kind),
    h("span", null, breakable(name)),
    draftOf(kind, name)?.isUnsaved && h("i.unsaved", { role: "img", "aria-label": "Unsaved" }),
  );
}

const opener = (key, isOpen, depth, ...content) =>
  button([picture("fold"), content], () => (opened.set(key, !isOpen), studio.redraw()), {
    class: "entry fold",
    style: indented(depth),
    tabindex: -1,
    "aria-expanded": String(isOpen),
  });

function branch(entries, key, depth, startsOpen) {
  const groups = Map.groupBy(entries, ({ folder }) => folder?.split("/")[depth - 1] ?? "");
  const folders = [...groups.keys()].filter(Boolean).sort((a, b) => a.localeCompare(b));
  const folder = (name) => {
    const [own, inner] = [`${key}/${name}`, groups.get(name)];
    if (!opened.has(own) && inner.some(isCurrent)) opened.set(own, true);
    const isOpen = opened.get(own) ?? startsOpen;
    return [
      opener(own, isOpen, depth, h("span", null, breakable(name)), h("small", null, inner.length)),
      h("div", null, isOpen && branch(inner, own, depth + 1, startsOpen)),
    ];
  };
  return [folders.map(folder), (groups.get("") ?? []).map((entry) => item(entry, depth))];
}

function kindSection([kind, { title, label }]) {
  const search = state.search.trim().toLowerCase();
  const entries = all(kind).filter(({ name }) => name.toLowerCase().includes(search));
  const isOpen = Boolean(search) || (opened.get(kind) ?? true);
  const rest = entries.length - MOST_FOUND;
  const found = () => [
    entries.slice(0, MOST_FOUND).map((entry) => item(entry, 1)),
    rest > 0 && h("small.entry", { style: indented(1) }, `and ${rest} more`),
  ];
  return h(
    "section",
    null,
    h(
      "div.kind",
      null,
      opener(kind, isOpen, 0, h("span", null, title), h("small", null, entries.length)),
      tool("add", `New ${label}`, () => createDialog(kind)),
    ),
    h("div", null, isOpen && (search ? found() : branch(entries, kind, 1, entries.length <= MANY))),
  );
}

function press(event) {
  const { key, target, currentTarget: explorer } = event;
  const stops = [...explorer.querySelectorAll("input, a.entry, button.entry")];
  const first = explorer.querySelector("a.entry");
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  if (target === stops[0] && key === "Enter") first?.click();
  else if (target === stops[0] && key === "ArrowDown" && state.search) first?.focus();
  else if (step && stops.includes(target)) stops[stops.indexOf(target) + step]?.focus();
  else if (target.ariaExpanded === { ArrowRight: "false", ArrowLeft: "true" }[key]) target.click();
  else return;
  event.preventDefault();
}

const lastChange = (undoable) =>
  h(
    "div.last-change",
    null,
    h("span", null, breakable(undoable.text)),
    action("Undo", () => undoOnFiles(undoable)),
  );

export const explorer = () =>
  h(
    "nav.explorer",
    { "aria-label": "Definitions", onkeydown: press },
    h("input", {
      type: "search",
      placeholder: "Find a definition (Ctrl+K)",
      "aria-label": "Find a definition",
      value: state.search,
      oninput: ({ target }) => show(state, { search: target.value }),
    }),
    h("div.tree", { tabindex: -1 }, [...KINDS].map(kindSection)),
    studio.undoable && lastChange(studio.undoable),
  );
