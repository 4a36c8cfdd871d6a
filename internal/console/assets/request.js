// Builds the API's request from a form. The attributes come from pages/form.rs.

import { controlsOf, isChanged, jsonOf } from "./fields.js";

/** JSON texts by name. Payloads are never parsed and written again, which would round their numbers.
 * @typedef {Map<string, string | Body>} Body */

/** The page's own address may hold a name and secret, which fetch refuses.
 * @param {string} path Below the console's root. */
export const address = (path) => new URL(`${new URL(document.baseURI).pathname}${path}`, location.origin);

/** @param {Body} body
 * @returns {string} */
function written(body) {
  const members = [...body].map(([name, value]) => `${JSON.stringify(name)}:${value instanceof Map ? written(value) : value}`);
  return `{${members.join(",")}}`;
}

/** @param {HTMLFormElement} form
 * @param {{key: string, isDryRun: boolean, preview?: any}} attempt The server makes one change for each key. */
export function requestOf(form, { key, isDryRun, preview }) {
  let [method, path] = (form.dataset.call ?? "").split(" ");
  const query = new URLSearchParams();
  /** @type {Body} */
  const body = new Map();
  for (const control of controlsOf(form)) {
    const isOptional = control.closest("[data-only-if-changed]") !== null;
    if (isOptional && !isChanged(control)) continue;
    // A setting that has been emptied goes back to its default.
    const json = jsonOf(control) ?? (isOptional ? "null" : undefined);
    if (json === undefined) continue;
    const [name, inner] = control.name.split(".");
    if (name.startsWith("?")) query.set(name.slice(1), JSON.parse(json));
    else if (name.startsWith("{")) path = path.replace(name, encodeURIComponent(JSON.parse(json)));
    else body.set(name, inner ? new Map([...(body.get(name) instanceof Map ? /** @type {Body} */ (body.get(name)) : []), [inner, json]]) : json);
  }
  if (isDryRun) body.set("dry_run", "true");
  else if (preview) {
    // A time such as "2h" has moved on since the preview.
    const pinned = ["as_of", ...["since", "until", "to"].filter((name) => body.has(name))];
    for (const name of pinned) if (preview[name]) body.set(name, JSON.stringify(preview[name]));
    const filter = body.get("filter");
    if (typeof filter === "string") {
      const period = Object.fromEntries(["since", "until"].filter((name) => preview[name]).map((name) => [name, preview[name]]));
      body.set("filter", JSON.stringify({ ...JSON.parse(filter), ...period }));
    }
  }

  const headers = new Headers({ "content-type": "application/json", "idempotency-key": key });
  const { overwrites } = form.dataset;
  if (overwrites) headers.set("if-match", `"${overwrites}"`);
  else if (overwrites === "") headers.set("if-none-match", "*");
  return new Request(address(`api/v1/${path}?${query}`), { method, body: written(body), headers });
}
