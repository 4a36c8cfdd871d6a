// Keeps a page's live part fresh, and always says how old it is. It is patched in place, so scroll,
// focus, selected text and open details stay as they are.

import { duration } from "./wording.js";

const { morph } = Reflect.get(window, "Idiomorph");
const DEADLINE_MS = 20_000;
/** Figures that should renew themselves are not to be trusted after this many seconds. */
const TOO_OLD = 60;

const [age, stale] = ["age", "stale"].map((id) => /** @type {HTMLElement} */ (document.getElementById(id)));
const live = () => document.getElementById("live");
/** When the figures were true, by this browser's clock. */
let trueAt = 0;
let problem = "";

function noteFresh() {
  trueAt = Date.now() - 1000 * Number(live()?.dataset.age ?? 0);
  problem = "";
}

function showAge() {
  const seconds = Math.max(0, Math.floor((Date.now() - trueAt) / 1000));
  const isLive = Boolean(live()?.dataset.every);
  age.textContent = `${isLive ? "Updated" : "Loaded"} ${seconds < 2 ? "just now" : `${duration(seconds)} ago`}`;
  const cause = problem || (isLive && !document.hidden && seconds > TOO_OLD ? "its figures are slow to come." : "");
  const warning = cause && !document.getElementById("failure") ? `This page is out of date: ${cause}` : "";
  if (stale.textContent !== warning) stale.textContent = warning;
  stale.hidden = !warning;
}

const controls = () => [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("#live :is(a, button)"))];
const identityOf = (/** @type {HTMLElement} */ control) => control.getAttribute("href") ?? control.title;

/** @param {Element} fresh */
function patch(fresh) {
  const focused = controls().find((control) => control === document.activeElement);
  const identity = focused && identityOf(focused);
  morph(live(), fresh, {
    callbacks: {
      // Charts draw themselves.
      beforeNodeMorphed: (/** @type {Node} */ node) => !(node instanceof HTMLElement && node.dataset.chart),
      beforeAttributeUpdated: (/** @type {string} */ name) => name !== "open",
    },
  });
  // As rows move, a button may have become its neighbour's.
  if (focused && (!focused.isConnected || identityOf(focused) !== identity)) {
    focused.blur();
    controls().find((control) => identityOf(control) === identity)?.focus({ preventScroll: true });
  }
  document.dispatchEvent(new Event("refreshed"));
}

/** Returns whether to go on. */
async function refresh() {
  // The page's own address may hold a name and secret, which fetch refuses.
  const url = new URL(location.pathname + location.search, location.origin);
  const response = await fetch(url, { signal: AbortSignal.timeout(DEADLINE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById("live");
  if (response.status === 401) {
    problem = "your secret is no longer accepted. Reload it to sign in again.";
    return false;
  } else if (!response.ok || !fresh) {
    problem = page.getElementById("failure")?.textContent ?? `the answer was ${response.status}.`;
  } else if (document.getElementById("failure")) {
    location.reload();
  } else {
    patch(fresh);
    noteFresh();
  }
  return true;
}

async function keepFresh() {
  const seconds = Number(live()?.dataset.every);
  if (!seconds) return;
  await new Promise((wake) => {
    setTimeout(wake, 1000 * seconds);
    document.addEventListener("visibilitychange", wake, { once: true, signal: AbortSignal.timeout(1000 * seconds) });
  });
  let goesOn = true;
  try {
    if (!document.hidden) goesOn = await refresh();
  } catch {
    problem = "the console does not answer.";
  }
  showAge();
  if (goesOn) void keepFresh();
}

noteFresh();
showAge();
setInterval(showAge, 1000);
void keepFresh();
