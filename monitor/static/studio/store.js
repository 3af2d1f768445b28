// The factory's list of files, and the drafts of those that have been opened: their history, problems and saving.

import { get, request } from "../api.js";
import { isSame, parse } from "./json.js";

export const KINDS = new Map([
  ["pipeline", { label: "pipeline", title: "Pipelines", route: "pipelines", type: "PipelineReference" }],
  ["dataflow", { label: "data flow", title: "Data flows", route: "dataflows", type: "DataFlowReference" }],
  ["dataset", { label: "dataset", title: "Datasets", route: "datasets", type: "DatasetReference" }],
  [
    "linkedService",
    { label: "linked service", title: "Linked services", route: "linkedservices", type: "LinkedServiceReference" },
  ],
  ["trigger", { label: "trigger", title: "Triggers", route: "triggers", type: "TriggerReference" }],
]);
const CHECK_DELAY = 250;
const MOST_UNDONE = 200;

export const studio = { resources: [], globalParameters: [], drafts: new Map(), current: null, redraw() {} };

const keyOf = (kind, name) => `${kind}/${name.toLowerCase()}`;
export const find = (kind, name) => studio.resources.find((each) => each.kind === kind && isSame(each.name, name));
export const all = (kind) => studio.resources.filter((each) => each.kind === kind);
export const draftOf = (kind, name) => studio.drafts.get(keyOf(kind, name));
export const unsaved = () => [...studio.drafts.values()].filter((draft) => draft.isUnsaved);
export const forget = (kind, name) => studio.drafts.delete(keyOf(kind, name));
/** A type's entry in one of the tables of `studio.forms`. */
export const typeIn = (table, type) => Object.entries(studio.forms[table]).find(([name]) => isSame(name, type))?.[1];

/** Like `post`, for any method, and with numbers kept exactly. */
export const send = async (method, parts, body, headers) =>
  parse((await (await request(method, parts, {}, body, headers)).text()) || "null");

/** Asks about the factory as it would be if every draft were saved. */
export async function withDrafts(route, body) {
  await Promise.all([...studio.drafts.values()].map((draft) => draft.pending));
  const drafts = unsaved().map(({ kind, name, properties, renames }) => ({ kind, name, properties, renames }));
  return send("POST", ["studio", route], { ...body, drafts });
}

let turn = Promise.resolve();

/** Reading and saving take turns, so that a list from before a save cannot pass for a change on disk. */
const inTurn = (work) => (turn = turn.then(work, work));

/** Takes up what has changed on disk. A draft with unsaved work is only marked. */
export const follow = () =>
  inTurn(async () => {
    studio.forms ??= await get(["studio", "forms"]);
    const index = await get(["studio", "index"], { version: studio.version });
    if (!index.resources) return;
    index.resources.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    Object.assign(studio, index);
    for (const draft of studio.drafts.values()) {
      const entry = find(draft.kind, draft.name);
      if (draft.isUnsaved) draft.isStale = entry?.etag !== draft.etag;
      else if (!entry) forget(draft.kind, draft.name);
      else if (entry.etag !== draft.etag) await draft.read({ keepsEdits: true }).catch(() => forget(draft.kind, draft.name));
    }
    studio.current?.check();
  });

export async function open(kind, name) {
  if (!draftOf(kind, name)) studio.drafts.set(keyOf(kind, name), await new Draft(kind, name).read());
  return draftOf(kind, name);
}

export async function saveAll() {
  await Promise.all([...studio.drafts.values()].map((draft) => draft.pending));
  try {
    for (const draft of unsaved()) await draft.save();
  } finally {
    await follow();
    studio.redraw();
  }
}

class Draft {
  problems = [];
  // Grows when the properties are replaced, so that a field which is being typed in takes the new value.
  edition = 0;
  // What is selected, the container that is open, and the fields and sections that have been unfolded.
  selected = null;
  inside = [];
  unfolded = new Set();
  // The last edit that needs the server.
  pending = Promise.resolve();
  #undone = [];
  #redone = [];
  #group;
  #timer;
  #saved;
  // Every rename since the file was read, and those that it had at the last save.
  #renames = [];
  #savedRenames = [];

  constructor(kind, name) {
    Object.assign(this, { kind, name });
  }

  get path() {
    return [KINDS.get(this.kind).route, this.name];
  }

  get isUnsaved() {
    return this.text !== this.#saved || Boolean(this.brokenJson);
  }

  get canUndo() {
    return this.#undone.length > 0;
  }

  get canRedo() {
    return this.#redone.length > 0;
  }

  /** What leads from the saved file's names to the draft's. The server finds masked secrets by it. */
  get renames() {
    const differs = this.#savedRenames.findIndex((each, index) => each !== this.#renames[index]);
    const shared = differs < 0 ? this.#savedRenames.length : differs;
    const undone = this.#savedRenames.slice(shared).map(([part, from, to]) => [part, to, from]);
    return [...undone.reverse(), ...this.#renames.slice(shared)];
  }

  /** `keepsEdits` is for a reading that the user has not asked for, during which they may begin to type. */
  async read({ keepsEdits = false } = {}) {
    const { name, properties, etag } = await send("GET", this.path);
    if (keepsEdits && this.isUnsaved) return Object.assign(this, { isStale: true });
    [this.#undone, this.#redone, this.#savedRenames] = [[], [], []];
    this.#saved = JSON.stringify(properties);
    Object.assign(this, { name, etag, isStale: false });
    this.#restore({ text: this.#saved, renames: [] });
    return this;
  }

  /** `overwrites` is for a user who has been told that the file has changed. */
  save({ overwrites = false } = {}) {
    return inTurn(async () => {
      if (this.brokenJson) throw new Error(`${this.name} was not saved, because its JSON is not valid.`);
      const [text, renames] = [this.text, this.#renames];
      const etag = overwrites ? find(this.kind, this.name)?.etag : this.etag;
      const body = { properties: this.properties, renames: this.renames };
      const saved = await send("PUT", this.path, body, etag ? { "If-Match": etag } : { "If-None-Match": "*" }).catch(
        (error) => {
          throw new Error(`${this.name} was not saved. ${error.message}`);
        },
      );
      [this.etag, this.isStale, this.#savedRenames, this.#group] = [saved.etag, false, renames, null];
      this.#saved = JSON.stringify(saved.properties);
      // A secret that was typed comes back masked.
      if (this.text === text && text !== this.#saved) this.#restore({ text: this.#saved, renames });
    });
  }

  /** `edit` changes `properties`, or returns new ones. Edits of one `group` in a row are undone together. */
  change(edit, group) {
    const before = this.#snapshot();
    this.properties = edit(this.properties) ?? this.properties;
    this.text = JSON.stringify(this.properties);
    if (this.text !== before.text) {
      if (!group || group !== this.#group) this.#undone = [...this.#undone.slice(-MOST_UNDONE), before];
      [this.#redone, this.#group] = [[], group];
      this.check();
    }
    studio.redraw();
  }

  /** Runs edits that need the server one after another. */
  queue(edit) {
    const done = this.pending.then(edit);
    this.pending = done.catch(() => {});
    return done;
  }

  /** Renames an activity, a parameter or a variable, and what refers to it. */
  rename(part, name, to) {
    return this.queue(async () => {
      let answer, sent;
      // The user may have gone on typing in the next field.
      while (sent !== this.text) {
        sent = this.text;
        answer = await send("POST", ["studio", "renamePart"], { properties: this.properties, part, name, to });
      }
      this.change(() => {
        this.#renames = [...this.#renames, [part, name, to]];
        if (part === "activity" && this.selected === name) this.selected = to;
        return answer.properties;
      });
    });
  }

  undo() {
    this.#travel(this.#undone, this.#redone);
  }

  redo() {
    this.#travel(this.#redone, this.#undone);
  }

  check() {
    clearTimeout(this.#timer);
    const timer = (this.#timer = setTimeout(async () => {
      const { problems } = await withDrafts("check", { kind: this.kind, name: this.name }).catch(({ message }) => ({
        problems: [{ severity: "error", message, activity: "", property: "" }],
      }));
      if (timer !== this.#timer) return;
      this.problems = problems;
      studio.redraw();
    }, CHECK_DELAY));
  }

  #snapshot() {
    return { text: this.text, renames: this.#renames, selected: this.selected, inside: this.inside };
  }

  #restore({ text, renames, ...place }) {
    Object.assign(this, { text, properties: parse(text), edition: this.edition + 1, brokenJson: null }, place);
    [this.#renames, this.#group] = [renames, null];
  }

  #travel(from, to) {
    this.queue(() => {
      if (!from.length) return;
      to.push(this.#snapshot());
      this.#restore(from.pop());
      this.check();
      studio.redraw();
    });
  }
}

addEventListener("beforeunload", (event) => unsaved().length && event.preventDefault());
