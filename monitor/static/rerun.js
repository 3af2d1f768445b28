// The question before a rerun, which says what will run again.

import { get, post } from "./api.js";
import { h } from "./dom.js";
import { named } from "./outcome.js";
import { go } from "./routes.js";
import { dialog, field, select } from "./widgets.js";

const DEFINITIONS = [
  ["published", "Those published now"],
  ["pinned", "Those that this run had"],
];

const listed = (title, names) =>
  names.length > 0 &&
  h(
    "section",
    null,
    h("h3", null, title, names.length > 5 && ` (${names.length})`),
    h(
      "ul",
      null,
      names.map((name) => h("li", null, name)),
    ),
  );

/** With `from`, an activity run, it starts there. With neither that nor `fromFailure`, everything runs again. */
export async function rerun({ run: { runId, pipelineName }, latestRunId }, { fromFailure, from }) {
  const plan = await get(["views", "runs", runId, "rerun"], { fromFailure, activity: from?.name });
  const fromActivity = from && from.name + from.iteration.map((place) => `[${place}]`).join("");

  async function start(form) {
    const recovery = { isRecovery: true, startFromFailure: fromFailure, startActivityName: fromActivity };
    const created = await (form.get("definitions") === "published"
      ? post(["pipelines", pipelineName, "createRun"], {}, { referencePipelineRunId: runId, ...recovery })
      : post(["pipelineruns", runId, "rerun"], { fromFailure, fromActivity }));
    go(["runs", created.runId]);
  }

  // An activity in a loop runs again only for the items that failed or were chosen.
  function withItems(name) {
    const chosen = from?.name === name && from.iteration.length ? [from.item ?? `#${from.iteration.at(-1) + 1}`] : [];
    const items = new Set([...chosen, ...(Object.hasOwn(plan.items, name) ? plan.items[name] : [])]);
    return [name, items.size > 0 && h("code.item", { title: [...items].join(", ") }, `for ${[...items].join(", ")}`)];
  }

  const withReuse = (name) => [
    name,
    plan.mayBeReused.includes(name) && h("small", null, " (reused unless its source may have changed)"),
  ];
  const told =
    fromFailure || from
      ? [
          listed("Runs again", plan.starts.map(withItems)),
          listed("Then, if nothing fails", plan.following.map(withReuse)),
          plan.starts.length === 0 && h("p", null, "No failed activity is left to run again."),
          h("p.muted", null, "Other work that has succeeded, in this run or a rerun of it, is reused."),
        ]
      : [
          listed("Runs again, from the start", plan.following),
          h("p", null, "Nothing is reused, so a sink that appends gets its rows again."),
        ];
  const hint = "The published definitions differ from this run's, whose activities are listed here.";
  const content = [
    latestRunId && h("p.error", null, "This run has been rerun already."),
    told,
    plan.isOutdated && field("Definitions", select({ name: "definitions" }, DEFINITIONS), hint),
  ];
  const where = from ? ` from ${named(from)}` : fromFailure ? " from its failure" : "";
  dialog(`Rerun ${pipelineName}${where}?`, content, "Rerun", start);
}
