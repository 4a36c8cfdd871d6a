// Opens dialogs, sends their forms to the API once, and says what came of it.

import { clearMistakes, controlsOf, isChanged, showMistake } from "./fields.js";
import { address, requestOf } from "./request.js";
import { count, element, outcome, preview } from "./wording.js";

const DEADLINE_MS = 600_000;
/** Where a message waits for the next page. */
const NEWS = "postrider-news";

/** Each form's idempotency key, and what its dry run answered until a field changes.
 * @type {WeakMap<HTMLFormElement, {key: string, preview?: any, isMade?: boolean}>} */
const attempts = new WeakMap();

/** @param {HTMLFormElement} form */
function attemptOf(form) {
  const attempt = attempts.get(form) ?? { key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  attempts.set(form, attempt);
  return attempt;
}

/** @param {HTMLFormElement} form
 * @param {...Node} content */
function show(form, ...content) {
  const output = form.querySelector("output");
  output?.replaceChildren(...content);
  if (content.length > 0) output?.scrollIntoView({ block: "nearest" });
}

/** @param {HTMLFormElement} form
 * @param {any} [answer] */
function setPreview(form, answer) {
  const { label, counts: noun = "task" } = form.dataset;
  show(form, ...(answer ? preview(answer, noun) : []));
  // An erasure also takes events, keys and settings.
  const canConfirm = answer?.count > 0 || answer?.out_of_reach;
  attemptOf(form).preview = canConfirm ? answer : undefined;
  const confirm = form.querySelector("[data-confirms]");
  if (!("previews" in form.dataset) || !(confirm instanceof HTMLElement)) return;
  confirm.hidden = !canConfirm;
  if (canConfirm) confirm.textContent = `${label} ${count(answer.count, noun)}`;
}

/** After an answer that leaves the form open, its next request is another change.
 * @param {HTMLFormElement} form */
function startAnew(form) {
  attempts.delete(form);
  setPreview(form);
}

/** Returns whether the page is being left.
 * @param {HTMLFormElement} form
 * @param {boolean} isDryRun */
async function send(form, isDryRun) {
  const request = requestOf(form, { ...attemptOf(form), isDryRun });
  const response = await fetch(request, { signal: AbortSignal.timeout(DEADLINE_MS) }).catch(() => null);
  const answer = await response?.json().catch(() => ({}));
  if (!response || (!response.ok && !answer.error)) {
    // The key stays, so that trying again is safe.
    show(form, element("p", "notice bad", "The console did not answer. Try again: the change is not made twice."));
    return false;
  } else if (answer.dry_run) {
    setPreview(form, answer);
    return false;
  }
  if (answer.error) {
    // A server that fails may have made the change all the same.
    if (answer.error.code === "repeated") attemptOf(form).isMade = true;
    else if (response.status < 500) startAnew(form);
    throw new Error(answer.error.message, { cause: response.status });
  }

  const valueAt = (/** @type {string} */ path) => path.split(".").reduce((part, name) => part?.[name], answer);
  const next = form.dataset.then?.replace(/\{(.+?)\}/g, (_, path) => encodeURIComponent(valueAt(path)));
  const { text, isWhole } = outcome(answer, form.dataset);
  if (!isWhole) {
    startAnew(form);
    const holder = answer.duplicate && next ? [" ", Object.assign(element("a", "", "See that task"), { href: next })] : [];
    show(form, element("p", "notice warn", text, ...holder));
    return false;
  }
  sessionStorage.setItem(NEWS, text);
  if (next) location.assign(new URL(next, document.baseURI));
  else location.reload();
  return true;
}

/** @param {HTMLFormElement} form
 * @param {boolean} isDryRun */
async function submit(form, isDryRun) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  clearMistakes(form);
  try {
    // It stays busy while the next page loads.
    if (await send(form, isDryRun)) return;
  } catch (error) {
    const { message, cause } = error instanceof Error ? error : new Error(String(error));
    const isMistake = cause === undefined || cause === 400 || /^\w+: /.test(message);
    if (!isMistake || !showMistake(form, message)) show(form, element("p", "notice bad", message.replace(/^\w+: /, "")));
  }
  form.ariaBusy = null;
}

/** A copy, outside the part of the page that refreshes.
 * @param {Element} original */
function open(original) {
  const filters = /** @type {HTMLFormElement | null} */ (document.querySelector("form.filters"));
  if (original.querySelector("[name=filter]") && filters && controlsOf(filters).some(isChanged)) {
    sessionStorage.setItem(NEWS, "Your filter had not been applied, and now is. Nothing was changed: check the list, and start again.");
    return filters.requestSubmit();
  }
  const dialog = /** @type {HTMLDialogElement} */ (document.body.appendChild(original.cloneNode(true)));
  dialog.addEventListener("close", () => dialog.remove());
  dialog.showModal();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.dataset.call) return;
  event.preventDefault();
  // Enter in a field previews, or makes a harmless change. Any other needs its own button.
  const confirm = form.querySelector("[data-confirms]");
  if ("previews" in form.dataset || !confirm) void submit(form, "previews" in form.dataset);
});

document.addEventListener("click", ({ target, detail: clicks }) => {
  if (!(target instanceof Element)) return;
  const original = target.closest("[data-opens]")?.nextElementSibling;
  if (original) open(original);
  target.closest("[data-closes]")?.closest("dialog")?.close();
  // The second click of a pair was aimed at what was there before.
  const form = target.closest("[data-confirms]")?.closest("form");
  if (form && clicks <= 1) void submit(form, false);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.repeat && !(event.target instanceof HTMLTextAreaElement)) event.preventDefault();
});

// The fields must not drift from what a dry run under way is about.
for (const name of ["beforeinput", "click"]) {
  document.addEventListener(name, (event) => {
    if (event.target instanceof Element && event.target.closest("form[aria-busy] [data-type]")) event.preventDefault();
  });
}

document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element && !target.matches('[name="?reason"]') ? target.closest("form") : null;
  if (!form?.dataset.call) return;
  if (attemptOf(form).isMade) startAnew(form);
  else setPreview(form);
});

// An address with only the filters that are in use is easier to pass on.
document.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of Array.from(formData)) if (value === "") formData.delete(name);
});

// A page that the Back button has kept is stale, and its form is still busy.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

// A group of fields whose effect the server shows as they are typed.
for (const group of /** @type {NodeListOf<HTMLFieldSetElement>} */ (document.querySelectorAll("fieldset[data-shows]"))) {
  let latest = new AbortController();
  const refresh = async () => {
    latest.abort();
    latest = new AbortController();
    const query = new URLSearchParams([.../** @type {NodeListOf<HTMLInputElement>} */ (group.querySelectorAll("[name]"))].map(({ name, value }) => [name, value]));
    const signal = AbortSignal.any([latest.signal, AbortSignal.timeout(10_000)]);
    const markup = await fetch(address(`${group.dataset.shows}?${query}`), { signal }).then((response) => (response.ok ? response.text() : null)).catch(() => null);
    const place = group.querySelector("[aria-live]");
    if (place && markup !== null) place.innerHTML = markup;
  };
  group.addEventListener("input", refresh);
  void refresh();
}

const news = sessionStorage.getItem(NEWS);
sessionStorage.removeItem(NEWS);
if (news) document.getElementById("news")?.append(element("p", "notice good", news));

// A page whose filter the server has refused.
const [refusal, refused] = [document.getElementById("refusal"), document.querySelector("form.filters")];
if (refused instanceof HTMLFormElement && refusal && showMistake(refused, refusal.textContent ?? "")) refusal.remove();
