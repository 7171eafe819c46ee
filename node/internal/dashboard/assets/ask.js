// Puts a question to a node's starting model and to its trained one, side by side.

import { about, request } from "./api.js";
import { byId, fill, html } from "./dom.js";
import { count } from "./format.js";

const [form, question] = [byId("ask-form"), byId("question")];

let node = null; // the one that answers
let asking = new AbortController();

export function drawAsk(view) {
  if (node?.id !== view.shown[0].id) {
    asking.abort();
    fill(byId("answers"));
  }
  node = view.shown[0];
  fill(byId("ask-note"), `${view.testnet ? `${node.name}'s` : "the"} model, before training and now`);
  const example = node.groups.map(typed).find((text) => text?.length <= 60);
  question.placeholder ||= example ? `Such as: ${example.replaceAll("\n", " ")}` : "";
}

// typed returns a group's question as a user would put it. A built-in task's lacks its
// instruction, which for the starter's short tasks is just the task's name.
function typed(group) {
  const [, task] = group.task.match(/^(\w+):\d+$/) ?? [];
  if (!task) return group.question;
  return node.status.model === "starter" && /^[\w+]+$/.test(group.question) ? `${task} ${group.question}` : null;
}

question.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  asking.abort();
  asking = new AbortController();
  const { signal } = asking;
  const answers = [
    { model: "start", title: "Starting model" },
    { model: "trained", title: `After ${count(node.status.round)} rounds` },
  ].map((answer) => ({ ...answer, text: "", note: "Answering…" }));
  const draw = () => signal.aborted || fill(byId("answers"), answers.map(figure));
  draw();
  for (const answer of answers) listen(answer, signal, draw);
});

const figure = ({ model, title, text, note, failed }) =>
  html(
    "figure",
    { class: model },
    html("figcaption", {}, title),
    html("samp", { dir: "auto" }, text),
    note && html("small", { class: failed ? "failed" : "" }, note),
  );

// listen fills in an answer as it comes. The model takes its likeliest token each time, so that only training differs.
async function listen(answer, signal, draw) {
  const messages = [{ role: "user", content: question.value }];
  const body = JSON.stringify({ model: answer.model, messages, temperature: 0, stream: true });
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await request(`v1/chat/completions?${about(node)}`, { method: "POST", headers, body, signal });
    let ending = null;
    for await (const { choices, error } of events(response)) {
      if (error) throw new Error(error.message);
      answer.text += choices[0]?.delta.content ?? "";
      for (const call of choices[0]?.delta.tool_calls ?? []) answer.text += `${call.function.name}(${call.function.arguments})\n`;
      ending ??= choices[0]?.finish_reason;
      draw();
    }
    if (!ending) throw new Error("The answer broke off");
    answer.note = ending === "length" ? "Cut off at the token limit" : !answer.text.trim() && "It said nothing";
  } catch (error) {
    Object.assign(answer, { note: error.message, failed: true });
  }
  draw();
}

// events yields the JSON of each server-sent event, until the stream ends or the connection drops.
async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const read = () => reader.read().catch(() => ({ done: true }));
  for (let rest = "", piece; !(piece = await read()).done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    yield* lines.filter((line) => line.startsWith("data: {")).map((line) => JSON.parse(line.slice("data: ".length)));
  }
}
