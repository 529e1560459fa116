// The documents page.

import { $, api, fill, onSubmit, poll, row } from "./shop.js";

async function refresh() {
  fill($("#latest"), await api("GET", "/documents"), (entry) => row(entry.number, entry.business_id));
}

onSubmit($("#document"), async (values, answer) => {
  $("#number").textContent = "";
  const { number, is_new } = await api("POST", "/documents", values);
  $("#number").textContent = number;
  answer("good", is_new ? "A new number. Ask again, and it stays the same." : "This id already had its number.");
  await refresh();
});

poll(2000, refresh);
