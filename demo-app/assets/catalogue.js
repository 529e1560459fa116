// The catalogue and product pages: the chart, its buttons, and the edit form.

import { $, api, count, element, onSubmit, say, sleep } from "./shop.js";

const SOURCES = ["memory", "redis", "database"];

addEventListener("shopstatus", ({ detail: status }) => {
  const total = (reads) => SOURCES.reduce((sum, source) => sum + reads[source], 0);
  const peak = Math.ceil(Math.max(1, ...status.reads_by_second.map(total)) / 10) * 10;
  const bar = (reads, source) => {
    const part = element("i", { className: source });
    part.style.height = `${(100 * reads[source]) / peak}%`;
    return part;
  };
  const column = (reads) => element("div", {}, ...SOURCES.map((source) => bar(reads, source)));
  $("#chart").replaceChildren(...status.reads_by_second.map(column));
  $("#peak").textContent = `${count(peak)} a second`;
  for (const source of SOURCES) {
    const inLastMinute = status.reads_by_second.reduce((sum, reads) => sum + reads[source], 0);
    $(`#${source}-reads`).textContent = count(inLastMinute);
  }
});

const complain = (error) => say($("#cache-notice"), "bad", error.message);

$("#again").addEventListener("click", () => location.reload());
$("#forget").addEventListener("click", () => api("DELETE", "/cache").then(() => location.reload(), complain));

// Real requests: mostly product views, some listings, and now and then an emptied cache.
async function visit() {
  const products = [...document.querySelectorAll(".products a")].map((link) => link.pathname);
  const dice = Math.random();
  if (dice < 0.01) return api("DELETE", "/cache");
  if (dice < 0.08) return fetch("/");
  return fetch(products[Math.floor(Math.random() * products.length)] ?? location.pathname);
}

const traffic = $("#traffic");
let visitors = null;
traffic.addEventListener("click", async () => {
  const these = (visitors = visitors ? null : {});
  traffic.ariaPressed = String(Boolean(these));
  say($("#cache-notice"), "wait", "");
  while (these && visitors === these) {
    await visit().catch(complain);
    await sleep(Math.random() * 50);
  }
});

// A number field would drop the comma of "12,50", and save 1250.
function cents(typed) {
  const [, whole, fraction = ""] = /^\$?\s*(\d{1,6})(?:[.,](\d{0,2}))?$/.exec(typed.trim()) ?? [];
  if (!whole) throw Object.assign(new Error("Write the price like 12.50, from 0 to 999999.99."), { field: "price" });
  return Number(whole + fraction.padEnd(2, "0"));
}

const edit = $("#edit");
if (edit) {
  onSubmit(edit, async ({ name, price }) => {
    await api("PUT", `/products/${edit.dataset.product}`, { name, price_cents: cents(price) });
    location.reload();
  });
}
