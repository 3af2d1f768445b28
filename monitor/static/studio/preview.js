// The first rows of a dataset, or of any step of a data flow.

import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { withValues } from "./debugging.js";
import { parametersOf } from "./fields.js";
import { at, entriesOf, objectsIn } from "./json.js";
import { button, show } from "./parts.js";
import { stepOf } from "./script.js";
import { withDrafts } from "./store.js";

const ROWS = 50;
const SAMPLE = 10_000;
const MOST_COLUMNS = 100;

export const profileOf = (draft, wanted) =>
  withDrafts("preview", { name: draft.name, parameters: draft.values, ...wanted });

/** A data flow's are its own and, as `source.name`, those of its sources' datasets. */
function declaredBy({ kind, properties, flow }) {
  if (kind === "dataset") return entriesOf(properties.parameters);
  const ofSource = (source) =>
    parametersOf("dataset", at(source, ["dataset", "referenceName"])).map(([name, each]) => [
      `${source.name}.${name}`,
      each,
    ]);
  const own = ({ name, text }) => [name, { type: text.match(/\w*/)[0], defaultValue: text.match(/ \((.*)\)$/s)?.[1] }];
  return [...(flow?.parameters ?? []).map(own), ...objectsIn(properties.typeProperties?.sources).flatMap(ofSource)];
}

/** Asks for parameters the first time, and again if `asks`. `stream` chooses among a split's outputs. */
export async function preview(draft, asks, stream = draft.preview?.at) {
  await draft.pending;
  const step = draft.kind === "dataflow" ? (stepOf(draft, draft.selected) ?? draft.flow?.steps?.at(-1)) : undefined;
  // Without a canvas, as for Power Query, the server chooses the last step.
  if (draft.kind === "dataflow" && !step && !draft.flow?.error) throw new Error("Add a source first.");
  const streams = step?.outputs.map((output) => `${step.name}@${output}`) ?? [];
  const at = streams.find((each) => each === stream) ?? streams[0] ?? step?.name;
  async function read() {
    const own = { at, streams, text: draft.text };
    show(draft, { preview: own, drawer: "preview" });
    const found = await profileOf(draft, { at, rows: ROWS, sample: SAMPLE }).then(
      (result) => ({ result }),
      ({ message }) => ({ error: message }),
    );
    show(own, found);
  }
  const declared = asks || !draft.values ? declaredBy(draft) : [];
  return withValues(draft, `Preview ${draft.name}`, "Preview", declared, () => void read());
}

function cell(value) {
  if (value == null) return h("td.muted", null, h("i", null, "null"));
  const text = (typeof value === "string" ? value : JSON.stringify(value)).slice(0, 200);
  return h("td", { title: text.length > 40 && text }, text);
}

export function previewPane(draft) {
  const { at: step, streams, text, result, error } = draft.preview ?? {};
  if (!draft.preview) return h("p.blank", null, "Preview shows the first rows, and writes nothing.");
  if (error) return h("div.notes.padded", null, h("div.note.bad", null, h("p", null, error)));
  if (!result) return h("p.blank", { role: "status" }, "Reading…");
  const columns = result.columns.slice(0, MOST_COLUMNS);
  const facts = [
    counted(result.rowCount, "row") + (step ? ` at ${step}` : ""),
    result.sampled.length && `from the first ${number(SAMPLE)} of ${result.sampled.join(", ")}`,
    result.rows.length < result.rowCount && `${result.rows.length} shown`,
    columns.length < result.columns.length && `${columns.length} of ${result.columns.length} columns`,
    ...result.warnings,
  ];
  const head = ({ name, type, nulls }) => h("th", { title: counted(nulls, "null") }, name, h("small", null, type));
  const offer = (stream) => button(`Show ${stream}`, () => preview(draft, false, stream), { class: "adder" });
  const isStale = text !== draft.text;
  return h(
    "div.rows-of-data",
    { class: isStale && "stale" },
    h(
      "p",
      { role: "status" },
      facts.filter(Boolean).join(" · "),
      isStale && h("b", null, " From before your last change."),
      streams.filter((each) => each !== step).map(offer),
    ),
    h(
      "div",
      { tabindex: 0, role: "region", "aria-label": "Rows" },
      h(
        "table",
        null,
        h("thead", null, h("tr", null, columns.map(head))),
        h(
          "tbody",
          null,
          result.rows.map((row) =>
            h(
              "tr",
              null,
              columns.map(({ name }) => cell(row[name])),
            ),
          ),
        ),
      ),
    ),
  );
}

export const hasParameters = (draft) => declaredBy(draft).length > 0;
