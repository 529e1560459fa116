// The phone check's page.

import { $, api, element, fill, onSubmit, poll } from "./shop.js";

const sendButton = $("#send button");
const deadlines = { code: 0, resend: 0 };
const after = (seconds) => Date.now() + seconds * 1000;
const secondsUntil = (deadline) => Math.max(0, Math.ceil((deadline - Date.now()) / 1000));
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;

function showCountdowns() {
  const [code, resend] = [deadlines.code, deadlines.resend].map(secondsUntil);
  const ended = deadlines.code ? "The code has expired" : "";
  $("#countdown").textContent = code ? `Expires in ${clock(code)}` : ended;
  sendButton.textContent = resend ? `Again in ${resend} s` : "Send a code";
}

function message({ phone, text, sent_at }) {
  const time = new Date(sent_at * 1000).toLocaleTimeString();
  const heading = element("p", { className: "muted", textContent: `To ${phone} at ${time}` });
  return element("li", {}, heading, element("p", { textContent: text }));
}

const showOutbox = async () => fill($("#outbox"), await api("GET", "/phone/outbox"), message);

onSubmit($("#send"), async (values, answer) => {
  const { status, valid_for, retry_after, sends_left } = await api("POST", "/phone/send", values);
  if (status === "daily_limit") {
    const minutes = Math.ceil(retry_after / 60);
    return answer("bad", `This number has had its codes for today. Try in ${Math.floor(minutes / 60)} h ${minutes % 60} min.`);
  }
  deadlines.resend = sends_left === 0 ? 0 : after(retry_after);
  if (status === "too_soon") return answer("wait", "A code has only just been sent.");
  deadlines.code = after(valid_for);
  answer("good", `Sent to the outbox. Codes left today: ${sends_left}.`);
  $("#verify input").focus();
  await showOutbox();
});

const VERDICTS = {
  accepted: ["good", "Verified. The code is now used up."],
  wrong: ["bad", "That isn't the code."],
  too_many_guesses: ["bad", "Too many guesses. Send a new code."],
  no_code: ["wait", "This number has no code: it was used, has expired, or wasn't sent."],
};

onSubmit($("#verify"), async ({ code }, answer) => {
  const { status } = await api("POST", "/phone/verify", { phone: $("#send input").value, code });
  if (status !== "wrong") deadlines.code = 0;
  answer(...VERDICTS[status]);
});

setInterval(showCountdowns, 200);
poll(2000, showOutbox);
