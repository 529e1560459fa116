// What every page shares. Text from users and the server goes in through `textContent` only.

export const $ = (selector) => document.querySelector(selector);
export const sleep = (millis) => new Promise((resolve) => setTimeout(resolve, millis));
export const count = (number) => number.toLocaleString("en");

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Calls a JSON route. A refusal such as "sold out" is an answer; only an `error` is thrown. */
export async function api(method, path, body) {
  const response = await fetch(`/api${path}`, {
    method,
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Error("The shop doesn't answer.");
  });
  const answer = response.status === 204 ? {} : await response.json().catch(() => ({}));
  if (!response.ok && !answer.status) {
    const message = answer.error ?? response.statusText;
    const sentence = `${message[0].toUpperCase()}${message.slice(1)}.`;
    throw Object.assign(new Error(sentence), { field: answer.field, status: response.status });
  }
  return answer;
}

/** Leaves an unchanged message alone, or a screen reader would repeat it. */
export function say(place, tone, text) {
  place.dataset.tone = tone;
  if (place.textContent !== text) place.textContent = text;
}

/** Gives `handle` the form's values and a way to answer, one submission at a time. */
export function onSubmit(form, handle) {
  const button = form.querySelector("button");
  const answer = (tone, text) => say(form.querySelector(".notice"), tone, text);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    // Not `disabled`, which would take the keyboard's focus away.
    if (button.ariaDisabled === "true") return;
    button.ariaDisabled = "true";
    answer("wait", "");
    try {
      await handle(Object.fromEntries(new FormData(form)), answer);
    } catch (error) {
      answer("bad", error.message);
      form.elements[error.field]?.focus();
    }
    button.ariaDisabled = "false";
  });
}

/** Repeats `refresh` while the page is in view. A failure is tried again on the next round. */
export async function poll(millis, refresh, onError = () => {}) {
  for (;;) {
    if (!document.hidden) await refresh().catch(onError);
    await sleep(millis);
  }
}

/** Rewrites a list only if its items have changed, so that selected text stays selected. */
export function fill(list, items, render) {
  const shown = JSON.stringify(items);
  if (list.dataset.filled !== shown) list.replaceChildren(...items.map(render));
  list.dataset.filled = shown;
}

export const row = (...cells) => element("tr", {}, ...cells.map((text) => element("td", { textContent: text })));

const REDIS_STATES = {
  connected: ["good", "Redis connected"],
  connecting: ["wait", "Redis connecting"],
  away: ["bad", "Redis is away"],
};

poll(
  1000,
  async () => {
    const status = await api("GET", "/status");
    say($("#redis"), ...REDIS_STATES[status.redis.state]);
    $("#redis").title = status.redis.reason ?? "";
    dispatchEvent(new CustomEvent("shopstatus", { detail: status }));
  },
  () => say($("#redis"), "bad", "Shop stopped"),
);
