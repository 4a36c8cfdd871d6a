// Opens dialogs, and sends their forms to the API. The attributes come from pages/form.rs.

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control */
/** JSON texts by name. Payloads are never parsed and written again, which would round their numbers.
 * @typedef {Map<string, string | Body>} Body */

const DEADLINE_MS = 600_000;
const SHOWN_GROUPS = 8;

/** What each form's dry run answered, until a field changes.
 * @type {WeakMap<HTMLFormElement, any>} */
const previews = new WeakMap();

/** @param {Control} control */
function isChanged(control) {
  if (control instanceof HTMLInputElement && control.type === "checkbox") return control.checked !== control.defaultChecked;
  return control instanceof HTMLSelectElement || control.value !== control.defaultValue;
}

/** Undefined if it is empty.
 * @param {Control} control
 * @returns {string | undefined} */
function jsonOf(control) {
  const text = control.value.trim();
  if (control instanceof HTMLInputElement && control.type === "checkbox") return String(control.checked);
  if (text === "") return undefined;
  switch (control.dataset.type) {
    case "number":
      return JSON.stringify(Number(text));
    case "list":
      return JSON.stringify(text.split(",").map((item) => item.trim()).filter(Boolean));
    case "json":
      try {
        JSON.parse(text);
      } catch (error) {
        throw new Error(`The ${control.name} is not JSON: ${messageOf(error)}`, { cause: error });
      }
      return text;
    default:
      return JSON.stringify(text);
  }
}

/** @param {Body} body
 * @returns {string} */
function written(body) {
  const members = [...body].map(([name, value]) => `${JSON.stringify(name)}:${value instanceof Map ? written(value) : value}`);
  return `{${members.join(",")}}`;
}

/** @param {HTMLFormElement} form */
function requestOf(form) {
  let [method, path] = (form.dataset.call ?? "").split(" ");
  const query = new URLSearchParams();
  /** @type {Body} */
  const body = new Map();
  for (const control of /** @type {NodeListOf<Control>} */ (form.querySelectorAll("[data-type]"))) {
    const isOptional = control.closest("[data-only-if-changed]") !== null;
    if (isOptional && !isChanged(control)) continue;
    // A setting that has been emptied goes back to its default.
    const json = jsonOf(control) ?? (isOptional ? "null" : undefined);
    if (json === undefined) continue;
    const [name, inner] = control.name.split(".");
    if (name.startsWith("?")) query.set(name.slice(1), JSON.parse(json));
    else if (name.startsWith("{")) path = path.replace(name, encodeURIComponent(JSON.parse(json)));
    else body.set(name, inner ? new Map([...(/** @type {Body} */ (body.get(name) ?? [])), [inner, json]]) : json);
  }
  if (form.dataset.previews) {
    const preview = previews.get(form);
    if (!preview) body.set("dry_run", "true");
    else if (preview.as_of) body.set("as_of", JSON.stringify(preview.as_of));
  }
  // The page's own address may hold a name and secret, which fetch refuses.
  const url = new URL(`${new URL(document.baseURI).pathname}api/v1/${path}?${query}`, location.origin);
  return new Request(url, { method, body: written(body), headers: { "content-type": "application/json" } });
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} tag
 * @param {string} className
 * @param {...(string | Node)} children */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** @param {number} number
 * @param {string} noun */
function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {any} answer
 * @param {string} noun */
function describe(answer, noun) {
  /** @type {{count: number, kind: string, queue: string, state: string, error_code: string | null}[]} */
  const groups = answer.groups ?? [];
  const lines = groups.slice(0, SHOWN_GROUPS).map((group) => {
    const cause = group.error_code ? `, ${group.error_code}` : "";
    return `${count(group.count, `${group.state} task`)} of ${group.kind} in ${group.queue}${cause}`;
  });
  if (groups.length > SHOWN_GROUPS) lines.push(`and ${count(groups.length - SHOWN_GROUPS, "smaller group")}`);
  if (answer.out_of_reach) lines.push(`${count(answer.events, "event")} will go too`, answer.out_of_reach);
  if (answer.reached_limit) lines.push("That is the limit; more may match");
  if (answer.expired) lines.push(`${count(answer.expired, "expired task")} will stay dead`);
  if (answer.followed_up) lines.push(`The on_dead follow-up of ${count(answer.followed_up, "task")} has run, and a replay does not undo it`);
  for (const name of ["since", "until", "to"]) if (answer[name]) lines.push(`"${name}" is ${new Date(answer[name]).toUTCString()}`);
  const seconds = answer.duration_seconds;
  const duration = seconds ? `, in about ${seconds < 120 ? count(seconds, "second") : count(Math.round(seconds / 60), "minute")}` : "";
  const list = element("ul", "", ...lines.map((line) => element("li", "", line)));
  return element("div", "notice", element("strong", "", `This takes ${count(answer.count, noun)}${duration}.`), list);
}

/** @param {HTMLFormElement} form
 * @param {any} [preview] */
function setPreview(form, preview) {
  const { label, previews: noun } = form.dataset;
  const button = form.querySelector("footer > :last-child");
  form.querySelector("output")?.replaceChildren(preview && noun ? describe(preview, noun) : "");
  // An erasure also takes events, keys and settings.
  const canConfirm = preview?.count || preview?.out_of_reach;
  if (canConfirm) previews.set(form, preview);
  else previews.delete(form);
  if (button && noun) button.textContent = canConfirm ? `${label} ${count(preview.count, noun)}` : "Preview";
}

/** @param {HTMLFormElement} form */
async function send(form) {
  const response = await fetch(requestOf(form), { signal: AbortSignal.timeout(DEADLINE_MS) }).catch(() => {
    throw new Error("The console did not answer. The change may have been made all the same; the audit trail says.");
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error?.message ?? `The answer was ${response.status} ${response.statusText}.`);
  if (answer.dry_run) return setPreview(form, answer);
  if (answer.locked) throw new Error(`Changed ${count(answer.changed, "task")}. Another transaction keeps ${answer.locked} locked; try again later.`);
  if (answer.already_finished?.length) throw new Error(`Cancelled ${count(answer.changed, "task")}. ${answer.already_finished.length} had already finished.`);
  if (answer.count === 0 && !answer.out_of_reach) throw new Error(answer.expired ? "It has expired, so it stays dead." : "Nothing matches any more, so nothing was changed.");

  const valueAt = (/** @type {string} */ path) => path.split(".").reduce((part, name) => part[name], answer);
  const next = form.dataset.then?.replace(/\{(.+?)\}/g, (_, path) => encodeURIComponent(valueAt(path)));
  if (next) location.assign(new URL(next, document.baseURI));
  else location.reload();
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.dataset.call) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  try {
    await send(form);
  } catch (error) {
    setPreview(form);
    form.querySelector("output")?.replaceChildren(element("p", "notice bad", messageOf(error)));
  } finally {
    form.ariaBusy = null;
  }
});

// The fields must not drift from what a dry run under way is about.
document.addEventListener("beforeinput", (event) => {
  if (event.target instanceof Element && event.target.closest("form[aria-busy]")) event.preventDefault();
});

document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element && !target.matches('[name="?reason"]') ? target.closest("form") : null;
  if (form?.dataset.call) setPreview(form);
});

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  const dialog = target.closest("[data-opens]")?.nextElementSibling;
  if (dialog instanceof HTMLDialogElement) {
    dialog.querySelectorAll("form").forEach((form) => setPreview(form));
    dialog.showModal();
  }
  target.closest("[data-closes]")?.closest("dialog")?.close();
});

// An address with only the filters that are in use is easier to pass on.
document.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of Array.from(formData)) if (value === "") formData.delete(name);
});
