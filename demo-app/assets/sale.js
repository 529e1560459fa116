// The flash sale's page.

import { $, api, count, fill, onSubmit, poll, row, say, sleep } from "./shop.js";

const sale = `/sales/${$("#sale").dataset.product}`;

// Kept until the shop answers, so that trying again after an error can't buy twice.
let requestId = crypto.randomUUID();

async function follow({ reservation }) {
  try {
    return await api("GET", `${sale}/reservations/${reservation}`);
  } catch (error) {
    if (error.status !== 404) throw error;
    return { status: "failed", reason: "Redis has lost the reservation; please try again" };
  }
}

onSubmit($("#buy"), async ({ buyer }, answer) => {
  let purchase = await api("POST", `${sale}/buy`, { buyer, request_id: requestId });
  while (purchase.status === "queued") {
    answer("wait", "Queued. A unit is held for you while the order is written…");
    await sleep(400);
    purchase = await follow(purchase);
  }
  requestId = crypto.randomUUID();
  const outcomes = {
    ordered: ["good", `It's yours. Your order number is ${purchase.order}.`],
    sold_out: ["bad", "Sold out."],
    already_bought: ["wait", "You have already bought as many as this sale allows."],
    failed: ["bad", `No order was made: ${purchase.reason}.`],
  };
  answer(...outcomes[purchase.status]);
});

onSubmit($("#crowd"), () => api("POST", `${sale}/crowd`));

onSubmit($("#open"), async ({ stock, per_buyer }, answer) => {
  await api("PUT", sale, { stock: Number(stock), per_buyer: Number(per_buyer) });
  say($("#buy .notice"), "wait", "");
  answer("good", "A new sale is open, and everyone can buy again.");
});

const FIGURES = ["remaining", "queued", "sold", "orders"];
const crowdHint = $("#crowd-result").textContent;

function showCrowd(crowd) {
  const answered = crowd ? crowd.reserved + crowd.refused + crowd.failed : 0;
  $("#crowd-progress").value = crowd ? answered / crowd.buyers : 0;
  $("#crowd-result").textContent = crowd
    ? `${count(answered)} answered in ${count(crowd.millis)} ms: ${count(crowd.reserved)} reserved, ` +
      `${count(crowd.refused)} turned away${crowd.failed ? `, ${count(crowd.failed)} got an error` : ""}.`
    : crowdHint;
}

function agreement({ stock, remaining, queued, sold, orders }) {
  if (queued > 0) return ["wait", "Workers are writing the orders…"];
  // Redis and the database are read one after the other, so a purchase can fall between the two.
  if (sold !== orders || sold + remaining !== stock) return ["wait", "The figures differ just now."];
  return ["good", `They agree: ${count(sold)} sold + ${count(remaining)} remaining = ${count(stock)}, with ${count(orders)} ordered.`];
}

async function refresh() {
  const board = await api("GET", `${sale}/board`);
  for (const figure of FIGURES) $(`#${figure}`).textContent = count(board[figure]);
  for (const part of ["sold", "queued"]) $(`#${part}-bar`).style.width = `${(100 * board[part]) / (board.stock || 1)}%`;
  $("#terms").textContent = `${count(board.stock)} in this sale, ${count(board.per_buyer)} per buyer`;
  say($("#agreement"), ...agreement(board));
  fill($("#latest"), board.latest_orders, (order) => row(order.number, order.buyer));
  showCrowd(board.crowd);
}

poll(200, refresh, (error) => {
  for (const figure of FIGURES) $(`#${figure}`).textContent = "–";
  if (error.status === 404) say($("#agreement"), "wait", "This product has no sale yet. Open one under “Start again”.");
  else say($("#agreement"), "bad", error.message);
});
