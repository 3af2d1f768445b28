// Runs a draft, follows the run on the canvas, and evaluates expressions against it.

import { get, post } from "../api.js";
import { argumentFields } from "../arguments.js";
import { h } from "../dom.js";
import { counted, elapsed, moved, words } from "../format.js";
import { link } from "../routes.js";
import { badge, code, dialog } from "../widgets.js";
import { childrenOf } from "./activities.js";
import { at, entriesOf, isObject } from "./json.js";
import { button, show } from "./parts.js";
import { withDrafts } from "./store.js";

const POLL = 400;
const LONGEST_VALUE = 400;

/** Asks for values for `declared`, pairs of name and declaration, and gives them to `act`. */
export function withValues(draft, title, verb, declared, act) {
  if (!declared.length) return act({});
  const parameter = ([name, declaration]) => {
    const [type = "string", usual] = [at(declaration, ["type"]), at(declaration, ["defaultValue"])];
    const shown = usual == null || typeof usual === "string" ? usual : JSON.stringify(usual);
    return { name, type: String(type).toLowerCase(), default: shown };
  };
  const form = argumentFields(declared.map(parameter), draft.values);
  dialog(title, form.fields, verb, () => act((draft.values = form.values())));
}

/** `part` is {until} or {only}, or nothing for the whole pipeline. */
export function debug(draft, part = {}) {
  async function start(parameters) {
    if (draft.isStarting) return;
    draft.isStarting = true;
    try {
      const earlier = part.only && { withRun: draft.run.base };
      const { runId } = await withDrafts("run", { pipeline: draft.name, parameters, ...part, ...earlier });
      // A run of one activity has no outputs of others, so the run before it goes on giving those.
      const base = part.only ? draft.run.base : runId;
      show(draft, { run: { id: runId, base, only: part.only, values: new Map() }, drawer: "output" });
      watchRun(draft);
    } finally {
      draft.isStarting = false;
    }
  }
  if (isRunning(draft)) throw new Error("The last run has not ended. Wait for it, or cancel it.");
  return withValues(
    draft,
    `Debug ${draft.name}`,
    "Run",
    part.only ? [] : entriesOf(draft.properties.parameters),
    start,
  );
}

export const isRunning = ({ run }) => Boolean(run) && !run.view?.run.runEnd && !run.error;
export const cancel = (draft) => post(["pipelineruns", draft.run.id, "cancel"], null, { isRecursive: true });

/** Reads the run's state for the open container and the selected activity, until the run ends. */
export async function watchRun(draft) {
  const { run, inside, selected } = draft;
  if (!run) return;
  clearTimeout(run.timer);
  const turn = (run.turn = Symbol());
  const found = { error: null };
  try {
    let { level } = (found.view = await get(["views", "runs", run.id]));
    // A run of one activity has it at the top, wherever it lies in the pipeline.
    for (const { name } of run.only ? [] : inside) {
      const container = level?.states[name.toLowerCase()]?.line;
      level = container && (await get(["views", "runs", run.id], { in: container.order })).level;
    }
    const chosen = level?.lines.find(({ order, name }) => order === run.chosen && name === selected);
    const line = chosen ?? level?.states[String(selected).toLowerCase()]?.line;
    const record = line && (await get(["views", "runs", run.id, "activities", line.order]));
    Object.assign(found, { level, record });
  } catch (error) {
    found.error = error.message;
  }
  if (turn !== run.turn) return;
  if (!run.view?.run.runEnd) run.values.clear();
  show(run, found);
  if (isRunning(draft) && draft.run === run) run.timer = setTimeout(() => watchRun(draft), POLL);
}

/** What a box on the canvas shows of the last run. */
export function liveState({ run }, activity) {
  if (!run?.view) return {};
  const state = run.level?.states[String(activity.name).toLowerCase()];
  if (!state) return { state: run.view.run.runEnd ? "Not run" : "Waiting" };
  const { line, statuses } = state;
  const all = Object.values(statuses).reduce((sum, count) => sum + count);
  const took = moved(line)[0] ?? elapsed(line.start, line.end ?? run.view.now);
  const inside = line.iterations
    ? counted(line.iterations, "time")
    : childrenOf(activity).length > 0 && `${childrenOf(activity).length} inside`;
  return {
    status: line.status,
    state: words(line.status),
    note: all > 1 ? `${statuses[line.status]} of ${all}` : inside || took,
  };
}

async function valueOf(draft, activity, expression) {
  const body = { pipeline: draft.name, expression, activity, runId: draft.run?.base, parameters: draft.values };
  return withDrafts("evaluate", body).catch(({ message }) => ({ error: message }));
}

/** An expression's present value: in the last run, or else from the parameters and variables. */
export async function evaluate(draft, activity, expression) {
  if (expression.length < 2) return null;
  const { value, error } = await valueOf(draft, activity, expression);
  if (error) return { text: error.trim().split("\n").at(-1), isError: true };
  const text = JSON.stringify(value);
  return { text: `= ${text.slice(0, LONGEST_VALUE)}${text.length > LONGEST_VALUE ? "…" : ""}` };
}

/** The keys of an expression's value in the last run. They are asked for once, and known from the next key on. */
export function membersOf(draft, activity, holder) {
  const [known, key] = [draft.run?.values, `${activity}/${holder}`];
  if (known && !known.has(key) && /^(activity|item|variables)\(/.test(holder)) {
    known.set(key, []);
    valueOf(draft, activity, `@${holder}`).then(({ value }) => {
      known.set(key, isObject(value) ? Object.keys(value) : []);
      document.activeElement.closest("text-box")?.suggest();
    });
  }
  return known?.get(key);
}

export function outputPane(draft, reveal) {
  const { run } = draft;
  if (!run) return h("p.blank", null, "Debug runs the pipeline as you see it here, saved or not.");
  if (!run.view) return h("p.blank", null, run.error ?? "Starting…");
  const { view, level, record } = run;
  const own = view.run;
  const culprit = view.cause?.path.findLast(({ runId }) => runId === run.id)?.line.name;
  const row = (line) =>
    button(
      [
        badge(line.status),
        h("span", null, line.name, line.iteration.map((place) => `[${place}]`).join("")),
        h("small", null, moved(line)[0] ?? elapsed(line.start, line.end ?? view.now)),
      ],
      () => {
        run.chosen = line.order;
        show(draft, { selected: line.name });
        watchRun(draft);
      },
      { class: "line", "aria-current": record?.line.order === line.order && "true" },
    );
  const failure = (message, ...more) => h("div.note.bad", null, h("p", null, message), more);
  const summary = [
    run.error && failure(run.error),
    own.message &&
      failure(view.explanation || own.message, culprit && button(`Show ${culprit}`, () => reveal(culprit))),
    own.warnings?.map(({ activityName, message }) =>
      h("div.note.warn", null, h("p", null, `${activityName}: ${message}`)),
    ),
    h("p.muted", null, "Select an activity to see its input and output."),
  ];
  const details = record && [
    record.error.message && failure(record.error.message),
    h("div.columns", null, code("Input", record.input), code("Output", record.output)),
  ];
  return h(
    "div.output",
    null,
    h(
      "div.lines",
      null,
      h(
        "div.bar",
        { role: "status", "aria-label": "Run" },
        badge(own.status),
        h("small", null, own.runStart && elapsed(own.runStart, own.runEnd ?? view.now)),
        h("a", { href: link(["runs", run.id]) }, "Open the run"),
      ),
      level?.lines.map(row),
    ),
    h("div.details", null, details || summary),
  );
}
