// The banners at the top of a run: the root cause of its failure or the failures that it handled, and its warnings.

import { h } from "./dom.js";
import { counted, number } from "./format.js";
import { activityLink } from "./routes.js";
import { banner, crumbs } from "./widgets.js";

export const named = (line) => line.name + line.iteration.map((place) => ` #${place + 1}`).join("");

export function outcome(view) {
  const { run, cause, retriedAttempts } = view;
  if (cause) return rootCause(view);
  if (run.status === "Succeeded") return handled(view, retriedAttempts);
  return run.message && banner(run.status === "Failed" ? "bad" : "idle", run.status, h("pre", null, run.message));
}

/** What `outcome` has not told. It goes below the graph, which would otherwise move as failures come. */
export function otherFailures(view) {
  const { run, cause, contents } = view;
  if (run.status === "Succeeded" || contents.failed <= (cause ? 1 : 0)) return null;
  return failures(
    view,
    "bad",
    cause ? `All ${failureCount(contents)}` : failureCount(contents) + (run.runEnd ? "" : " so far"),
  );
}

const failureCount = ({ failed, isPartial }) => counted(failed, "failure") + (isPartial ? " or more" : "");

export function warnings({ warnings: all }) {
  const item = ({ activityName, message }) => h("li", null, h("b", null, activityName), " ", message);
  return all.length > 0 && banner("warn warnings", counted(all.length, "warning"), h("ul", null, all.map(item)));
}

function rootCause({ run, cause: { path, error }, explanation }) {
  const last = path.at(-1);
  const steps = path.map(({ runId, line }) => [named(line), activityLink(runId, line)]);
  const where = last.runId === run.runId ? "" : ` in ${last.pipeline}`;
  return banner(
    "bad",
    `Root cause: ${last.line.name} ${last.line.status === "TimedOut" ? "timed out" : "failed"}${where}`,
    h("pre", null, explanation),
    h(
      "div.bar",
      null,
      h("div.actions", null, crumbs(steps), last.line.item != null && h("code.item", null, last.line.item)),
      h("small", null, [error.errorCode, error.failureType].filter(Boolean).join(" · ")),
    ),
  );
}

function handled(view, retries) {
  const parts = [
    view.contents.failed && `handling ${failureCount(view.contents)}`,
    retries && `retrying ${counted(retries, "failed attempt")}`,
  ].filter(Boolean);
  return parts.length > 0 && failures(view, "warn", `Succeeded after ${parts.join(" and ")}`);
}

function failures({ run, failures: listed, contents }, kind, title) {
  const item = ({ runId, pipeline, line }) =>
    h(
      "li",
      null,
      h("a", { href: activityLink(runId, line) }, runId !== run.runId && `${pipeline}: `, named(line)),
      line.item != null && h("code.item", { title: line.item }, line.item),
      h("span.clip", { title: line.error }, line.error),
    );
  const more = contents.failed - listed.length;
  const rest = more > 0 && h("li.muted", null, `${number(more)} more are in their loops and child runs.`);
  return banner(`${kind} failures`, title, listed.length > 0 && h("ul", null, listed.map(item), rest));
}
