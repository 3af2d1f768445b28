// The form that starts a run. Each parameter gets exactly what it shows: its default, a value, an empty text or null.

import { post } from "./api.js";
import { h } from "./dom.js";
import { go } from "./routes.js";
import { dialog, field, select } from "./widgets.js";

const isJson = (type) => type === "array" || type === "object";

export function runNow({ name, parameters }) {
  const form = argumentFields(parameters);
  async function start() {
    // A mask that the user left in an edited default stands for the default's secret.
    const created = await post(["pipelines", name, "createRun"], form.values(), { keepSecrets: true });
    go(["runs", created.runId]);
  }
  dialog(
    `Run ${name}`,
    parameters.length ? form.fields : h("p.muted", null, "This pipeline has no parameters."),
    "Run",
    start,
  );
}

/** `values()` gives text, which the server converts to each type, and leaves out those that keep their defaults. */
export function argumentFields(parameters, earlier = {}) {
  const all = parameters.map((each) => argument(each, Object.hasOwn(earlier, each.name) ? earlier[each.name] : undefined));
  return {
    fields: all.map((each) => each.element),
    values: () => Object.fromEntries(all.flatMap((each) => each.given())),
  };
}

function argument({ name, type, default: usual }, earlier) {
  const isText = type === "string" || type === "securestring";
  const input = control(type);
  // "default", "value" or "null".
  let sends;
  const choices = [
    ["default", usual == null ? "Unset" : "Default"],
    ...(isText ? [["value", "Empty"]] : []),
    ["null", "Null"],
  ].map(([choice, label]) =>
    h("button.quiet", { type: "button", value: choice, onclick: () => choose(choice) }, label),
  );

  function choose(choice) {
    const shown = choice === "default" && type !== "securestring" ? (usual ?? "") : "";
    input.value = type === "bool" ? shown.toLowerCase() : shown;
    mark(choice);
  }

  function mark(choice) {
    sends = choice;
    input.rows = Math.max(isJson(type) ? 3 : 1, input.value.split("\n").length);
    const blanks = { default: usual == null ? "No value" : usual ? "The default" : "Empty text", null: "null" };
    input.placeholder = blanks[sends] ?? (isText ? "Empty text" : "");
    for (const each of choices) each.ariaPressed = each.value === sends && (sends !== "value" || !input.value);
  }

  function given() {
    if (sends !== "value") return sends === "null" ? [[name, null]] : [];
    if (!isText && !input.value.trim())
      throw new Error(`Give '${name}' a value, or choose ${choices[0].textContent} or Null.`);
    return [[name, input.value]];
  }

  input.oninput = () => mark("value");
  choose(earlier === null ? "null" : "default");
  if (earlier != null) {
    input.value = earlier;
    mark("value");
  }
  const label = field([name, h("small", null, type)], input);
  return { given, element: h("div.argument", { role: "group" }, label, h("div.actions", null, choices)) };
}

/** Text goes in a text area, since an input would turn a pasted line break into a space. */
function control(type) {
  if (type === "bool")
    return select(null, [
      ["", ""],
      ["true", "true"],
      ["false", "false"],
    ]);
  function onkeydown(event) {
    if (
      event.key !== "Enter" ||
      event.shiftKey ||
      event.isComposing ||
      isJson(type) ||
      event.target.value.includes("\n")
    )
      return;
    event.preventDefault();
    event.target.form.requestSubmit();
  }
  const attributes = { spellcheck: "false", autocomplete: "off", onkeydown };
  return h("textarea", { ...attributes, class: type === "securestring" && "secret" });
}
