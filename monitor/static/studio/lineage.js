// What feeds what, around a pipeline or a dataset.

import { canvas } from "../canvas.js";
import { h } from "../dom.js";
import { editLink, show } from "./parts.js";
import { find, studio, withDrafts } from "./store.js";

function read(draft) {
  const version = studio.version + draft.text;
  if (draft.lineage?.version === version) return;
  const own = (draft.lineage = { version });
  withDrafts("lineage", { kind: draft.kind, name: draft.name }).then(
    (found) => show(own, found),
    ({ message }) => show(own, { edges: [], error: message }),
  );
}

export function lineageView(draft) {
  read(draft);
  const { edges = [], links = [], error } = draft.lineage;
  const [nodes, arrows] = [new Map(), new Map()];
  for (const edge of edges) {
    const { pipeline, activity } = edge;
    const step = JSON.stringify([pipeline, activity]);
    nodes.set(step, { id: step, label: activity, sub: pipeline, icon: "copy", href: editLink("pipeline", pipeline) });
    for (const [name, places] of [
      [edge.from, edge.fromLocations],
      [edge.to, edge.toLocations],
    ]) {
      const href = find("dataset", name) && editLink("dataset", name);
      const all = [...new Set([...(nodes.get(name)?.places ?? []), ...(places ?? [])])];
      const sub = all.length > 1 ? `${all.length} places` : all[0] !== name && all[0];
      nodes.set(name, {
        id: name,
        label: name,
        sub: sub || null,
        icon: "dataset",
        status: "Succeeded",
        href,
        places: all,
      });
    }
    for (const [from, to] of [
      [edge.from, step],
      [step, edge.to],
    ])
      arrows.set(`${from}\n${to}`, { from, to });
  }
  for (const [from, to] of links) arrows.set(`${from}\n${to}`, { from, to });
  return canvas({
    nodes: [...nodes.values()],
    edges: [...arrows.values()],
    key: `lineage ${draft.name} ${edges.length}`,
    selected: draft.kind === "dataset" ? draft.name : null,
    heading: h("span.muted", null, "From the definitions and their SQL. A * is known only in a run."),
    empty: error ?? (draft.lineage.edges ? "No data moves here." : "Working it out…"),
    fills: true,
  });
}
