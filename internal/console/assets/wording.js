// Says in words what the API has answered, and builds the elements that show it.

const SHOWN_GROUPS = 8;
/** @type {[seconds: number, noun: string][]} */
const UNITS = [[86_400, "day"], [3600, "hour"], [60, "minute"]];

/** @param {string} tag
 * @param {string} className
 * @param {...(string | Node)} children */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** @param {number} number
 * @param {string} noun */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** In the largest unit of which it has at least two.
 * @param {number} seconds */
export function duration(seconds) {
  const [length, noun] = UNITS.find(([unit]) => seconds >= 2 * unit) ?? [1, "second"];
  return count(Math.round(seconds / length), noun);
}

/** What a dry run says that a change would do.
 * @param {any} answer
 * @param {string} noun */
export function preview(answer, noun) {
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
  if (answer.followed_up) lines.push(`The follow-up of ${count(answer.followed_up, "task")} has run, and a replay does not undo it`);
  for (const [name, label] of [["since", "Since"], ["until", "Until"], ["to", "To"]]) {
    if (answer[name]) lines.push(`${label} ${new Date(answer[name]).toUTCString()}`);
  }
  const length = answer.duration_seconds ? `, in about ${duration(answer.duration_seconds)}` : "";
  return [
    element("div", "notice", element("strong", "", `This takes ${count(answer.count, noun)}${length}.`), element("ul", "", ...lines.map((line) => element("li", "", line)))),
    ...(answer.warnings ?? []).map((/** @type {string} */ warning) => element("p", "notice warn", warning)),
  ];
}

/** What a change has done, and whether that is all that was asked for.
 * @param {any} answer
 * @param {DOMStringMap} form The form's `data-` attributes.
 * @returns {{text: string, isWhole: boolean}} */
export function outcome(answer, { title, done, counts: noun = "task" }) {
  if (answer.duplicate && !answer.replaced) {
    return { text: answer.id ? "Nothing was enqueued, since another task holds this key." : "Nothing was sent, since the task has had this signal.", isWhole: false };
  }
  if (!done) return { text: `Done: ${title}.`, isWhole: true };
  const changed = answer.changed ?? answer.republished ?? answer.retried ?? answer.count;
  const late = answer.already_finished?.length ?? 0;
  const shortfalls = [
    answer.locked && `Another transaction keeps ${count(answer.locked, "task")} locked; ${answer.out_of_reach ? "relays erase the rest" : "try again later"}.`,
    late && `${count(late, "task")} had already finished.`,
    changed === 0 && answer.expired && "It has expired, so it stays dead.",
    changed === 0 && !answer.locked && !late && !answer.expired && !answer.out_of_reach && "Nothing matches any more, or it is so already.",
  ].filter(Boolean);
  const events = answer.out_of_reach ? ` and ${count(answer.events, "event")}` : "";
  return { text: [`${done} ${count(changed, noun)}${events}.`, ...shortfalls].join(" "), isWhole: shortfalls.length === 0 };
}
