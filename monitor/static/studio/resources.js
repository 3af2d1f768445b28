// The dialogs that create, rename, copy and delete a definition's file.

import { post } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { dialog, field, notify, select } from "../widgets.js";
import { freeName } from "./json.js";
import { editLink } from "./parts.js";
import { all, draftOf, find, follow, forget, KINDS, saveAll, send, studio, typeIn, unsaved } from "./store.js";

const options = (names) => names.map((name) => [name, name]);
const namesOf = (kind) => all(kind).map((each) => each.name);
const nameField = (value) =>
  field(
    "Name",
    h("input", { name: "name", value, required: true, autocomplete: "off", onfocus: (event) => event.target.select() }),
  );
const thisHour = () => `${new Date().toISOString().slice(0, 13)}:00:00Z`;

const TRIGGER_RULES = {
  ScheduleTrigger: () => ({ recurrence: { frequency: "Day", interval: 1, startTime: thisHour(), timeZone: "UTC" } }),
  TumblingWindowTrigger: () => ({ frequency: "Hour", interval: 1, startTime: thisHour(), maxConcurrency: 1 }),
  BlobEventsTrigger: () => ({ events: ["Microsoft.Storage.BlobCreated"] }),
};

// For each kind: the dialog's further fields, and the properties that their values make.
const STARTS = {
  pipeline: () => [[], () => ({ activities: [], annotations: [] })],
  dataflow: () => [
    [],
    () => ({
      type: "MappingDataFlow",
      typeProperties: { sources: [], sinks: [], transformations: [], scriptLines: [] },
    }),
  ],
  linkedService: () => [
    field(
      "Type",
      select({ name: "type" }, options(Object.keys(studio.forms.linkedService).sort()), "AzureBlobStorage"),
    ),
    ({ type }) => ({ annotations: [], type, typeProperties: {} }),
  ],
  trigger: () => [
    field("Type", select({ name: "type" }, options(Object.keys(studio.forms.trigger)))),
    ({ type }) => ({ annotations: [], runtimeState: "Stopped", type, typeProperties: TRIGGER_RULES[type]?.() ?? {} }),
  ],
  dataset() {
    const services = all("linkedService").filter(({ type }) => typeIn("linkedService", type)?.datasets.length);
    if (!services.length) throw new Error("A dataset lies in a linked service. Create one of those first.");
    const rest = h("div.stack");
    function offer(name) {
      const { datasets, holds, containerKey, servesUrls } = typeIn("linkedService", find("linkedService", name).type);
      const example = holds === "database" ? "dbo.orders" : `${containerKey ? "container/" : ""}folder/orders.csv`;
      const place = h("input", { name: "location", placeholder: example, autocomplete: "off" });
      rest.replaceChildren(field("Type", select({ name: "type" }, options(datasets), "DelimitedText")));
      if (holds !== "service")
        rest.append(field(holds === "database" ? "Table" : servesUrls ? "Relative URL" : "Path", place));
    }
    offer(services[0].name);
    const choice = select(
      { name: "linkedService", onchange: ({ target }) => offer(target.value) },
      options(services.map((each) => each.name)),
    );
    return [
      [field("Linked service", choice), rest],
      async (given) => (await post(["studio", "newDataset"], given)).properties,
    ];
  },
};

async function goTo(kind, name) {
  await follow();
  studio.wantsFocus = true;
  location.hash = editLink(kind, name);
}

/** Opens the new definition, unless `onCreated(name)` takes it. */
export function createDialog(kind, onCreated) {
  const [{ label, route }, [fields, propertiesOf]] = [KINDS.get(kind), STARTS[kind]()];
  dialog(`New ${label}`, [nameField(freeName(kind, namesOf(kind))), fields], "Create", async (data) => {
    const { name, ...given } = Object.fromEntries(data);
    if (find(kind, name)) throw new Error(`There is a ${label} '${name}' already. Choose another name.`);
    await send("PUT", [route, name], { properties: await propertiesOf(given) }, { "If-None-Match": "*" });
    if (!onCreated) return goTo(kind, name);
    await follow();
    onCreated(name);
  });
}

const savingFirst = () => unsaved().length > 0 && h("p.muted", null, "Your unsaved changes are saved first.");

async function usersOf({ kind, name }) {
  const { users } = await post(["studio", "users"], { kind, name });
  const names = users.slice(0, 8).map((each) => each.name);
  return users.length
    ? `${counted(users.length, "definition")} (${names.join(", ")}${users.length > 8 ? ", …" : ""})`
    : "";
}

// What is kept under a definition's name outside the factory's files.
const KEPT_BY_NAME = {
  pipeline: "Its past runs, and watermarks that have no name of their own, stay under the old name.",
  linkedService: "If it has a stand-in under --local, rename that folder or file too.",
  trigger: "Its progress stays under the old name, so it starts afresh.",
};

export async function renameDialog({ kind, name }) {
  const users = await usersOf({ kind, name });
  const told = [users && `The references in ${users} will follow.`, KEPT_BY_NAME[kind]].filter(Boolean).join(" ");
  dialog(
    `Rename ${name}`,
    [nameField(name), told && h("p.muted", null, told), savingFirst()],
    "Rename",
    async (data) => {
      await saveAll();
      const { changed } = await post(["studio", "rename"], { kind, name, to: data.get("name") });
      if (changed.length) notify(`Changed the references in ${counted(changed.length, "file")}.`);
      await goTo(kind, data.get("name"));
    },
  );
}

export function copyDialog({ kind, name }) {
  dialog(`Copy ${name}`, [nameField(freeName(`${name}_copy`, namesOf(kind))), savingFirst()], "Copy", async (data) => {
    await saveAll();
    await post(["studio", "copy"], { kind, name, to: data.get("name") });
    await goTo(kind, data.get("name"));
  });
}

/** Undoes the last of these operations. */
export async function undoOnFiles({ text, files }) {
  const edited = unsaved().find(({ kind, name }) => files.includes(find(kind, name)?.file));
  if (edited) throw new Error(`${edited.name} has unsaved changes. Undo those first.`);
  const [{ kind, name }, before] = [studio.route, new Set(studio.resources.map((each) => each.file))];
  await post(["studio", "undo"], { text });
  await follow();
  const back = studio.resources.find((each) => !before.has(each.file));
  if (back) await goTo(back.kind, back.name);
  else if (name && !find(kind, name)) await goTo();
  studio.redraw();
}

export async function deleteDialog({ kind, name }) {
  const [users, { file, etag }] = [await usersOf({ kind, name }), find(kind, name)];
  const content = [
    h("p", null, `This deletes ${file}.`),
    draftOf(kind, name)?.isUnsaved && h("p.error", null, "Its unsaved changes are lost."),
    users && h("p.error", null, `It is used by ${users}, which will no longer run.`),
  ];
  async function remove() {
    await send("DELETE", [KINDS.get(kind).route, name], undefined, { "If-Match": etag });
    forget(kind, name);
    await goTo();
  }
  dialog(`Delete ${name}?`, content, "Delete", remove, "danger");
}
