// Keeps a page's live part from changing under its reader, and says when it has gone stale.

const stale = /** @type {HTMLElement} */ (document.getElementById("stale"));

/** @param {string} name
 * @param {(event: Event, request: XMLHttpRequest) => void} handle */
function onRefresh(name, handle) {
  document.addEventListener(name, (event) => {
    if (event instanceof CustomEvent && event.detail.elt?.id === "live") handle(event, event.detail.xhr);
  });
}

function isInUse() {
  const isHandled = document.querySelector("#live :is(dialog[open], .u-over:hover)") !== null;
  return document.hidden || isHandled || getSelection()?.isCollapsed === false;
}

const controls = () => [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("#live :is(a, button)"))];
const identityOf = (/** @type {HTMLElement} */ control) => control.getAttribute("href") ?? control.title;

/** Gives the focus back to the control that takes its place, never to a neighbour. */
function keepFocus() {
  const focused = controls().find((control) => control === document.activeElement);
  if (!focused) return;
  const alike = () => controls().filter((control) => identityOf(control) === identityOf(focused));
  const place = alike().indexOf(focused);
  document.addEventListener("htmx:afterSwap", () => alike()[place]?.focus({ preventScroll: true }), { once: true });
}

/** @param {string} cause */
function warn(cause) {
  stale.textContent = `This page is out of date: ${cause}`;
  stale.hidden = document.getElementById("failure") !== null;
}

onRefresh("htmx:beforeRequest", (event) => isInUse() && event.preventDefault());
onRefresh("htmx:beforeSwap", (event, request) => {
  if (request.status !== 200) {
    const answer = new DOMParser().parseFromString(request.responseText, "text/html");
    warn(answer.getElementById("failure")?.textContent ?? `the answer was ${request.status}.`);
  } else if (document.getElementById("failure")) {
    location.reload();
  } else {
    stale.hidden = true;
    if (!isInUse()) return keepFocus();
  }
  event.preventDefault();
});
for (const name of ["htmx:sendError", "htmx:timeout"]) onRefresh(name, () => warn("the console does not answer."));
