// Reads a form's fields, and shows a mistake beside the field that it is about.

import { element } from "./wording.js";

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control */

/** How a parser speaks of numbers. */
const NOT_A_WHOLE_NUMBER = /^invalid (type|value): .*expected (an? )?[iu]\d+.*$/;

/** @param {HTMLFormElement} form */
export const controlsOf = (form) => [.../** @type {NodeListOf<Control>} */ (form.querySelectorAll("[data-type]"))];

/** Its name in the API's messages.
 * @param {Control} control */
const apiName = (control) => control.name.replace(/[?{}]/g, "");

/** @param {Control} control */
const labelOf = (control) => control.closest("label")?.querySelector("span")?.textContent ?? "";

/** @param {Control} control */
export function isChanged(control) {
  if (control instanceof HTMLSelectElement) return control.selectedIndex !== Math.max(0, [...control.options].findIndex((option) => option.defaultSelected));
  if (control instanceof HTMLInputElement && control.type === "checkbox") return control.checked !== control.defaultChecked;
  return control.value !== control.defaultValue;
}

/** Undefined if it is empty. A mistake is thrown as the API would word it.
 * @param {Control} control
 * @returns {string | undefined} */
export function jsonOf(control) {
  const text = control.value.trim();
  const mistake = (/** @type {string} */ problem) => new Error(`${apiName(control)}: ${problem}`);
  if (control instanceof HTMLInputElement && control.type === "checkbox") return String(control.checked);
  if (control.validity.badInput) throw mistake("write a number");
  if (text === "" && control.required) throw mistake("fill this in");
  if (text === "") return undefined;
  switch (control.dataset.type) {
    case "number":
      if (control.validity.stepMismatch) throw mistake("write a whole number");
      return JSON.stringify(Number(text));
    case "list":
      return JSON.stringify(text.split(",").map((item) => item.trim()).filter(Boolean));
    case "json":
      try {
        JSON.parse(text);
      } catch (error) {
        throw mistake(`this is not JSON (${error instanceof Error ? error.message : error})`);
      }
      return text;
    default:
      return JSON.stringify(text);
  }
}

/** @param {HTMLFormElement} form */
export function clearMistakes(form) {
  form.querySelectorAll(".mistake").forEach((mistake) => mistake.remove());
  for (const control of controlsOf(form)) {
    control.ariaInvalid = null;
    control.removeAttribute("aria-describedby");
  }
}

/** The field that a message begins with, or else the one whose name or value it mentions first.
 * @param {Control[]} controls
 * @param {string} message */
function blame(controls, message) {
  const path = message.match(/^((?:[\w.[\]]+: )+)/)?.[1] ?? "";
  const named = controls.find((control) => apiName(control) === path.replace(/\[\d+\]/g, "").split(": ").filter(Boolean).join("."));
  if (named) return { control: named, problem: message.slice(path.length) };
  const words = message.toLowerCase().split(/[^\w]+/);
  const placeOf = (/** @type {Control} */ control) =>
    control.value && message.includes(JSON.stringify(control.value.trim())) ? 0 : words.indexOf(apiName(control).split(".").at(-1) ?? "") + 1 || Infinity;
  const [first] = controls.filter((control) => placeOf(control) < Infinity).toSorted((one, other) => placeOf(one) - placeOf(other));
  return { control: first, problem: message };
}

/** Returns false if the message is about none of the form's fields.
 * @param {HTMLFormElement} form
 * @param {string} message */
export function showMistake(form, message) {
  const controls = controlsOf(form).filter((control) => control.type !== "hidden");
  const { control, problem } = blame(controls, message);
  if (!control) return false;
  const inOwnWords = problem.replace(NOT_A_WHOLE_NUMBER, "write a whole number that is not negative or huge").replace(/\b[a-z]+(_[a-z]+)+\b/g, (name) => {
    const meant = controls.find((other) => apiName(other).split(".").at(-1) === name);
    return meant ? `“${labelOf(meant)}”` : name;
  });
  const mistake = Object.assign(element("p", "mistake", inOwnWords), { id: "mistake", role: "alert" });
  control.closest("label")?.after(mistake);
  control.closest("details")?.setAttribute("open", "");
  control.ariaInvalid = "true";
  control.setAttribute("aria-describedby", mistake.id);
  control.focus();
  return true;
}
