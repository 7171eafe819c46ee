// Puts a question to a node's starting model and to its trained one, side by side.

import { about, request } from "./api.js";
import { byId, fill, html, onChoice } from "./dom.js";
import { count } from "./format.js";
import { openGroup } from "./groups.js";

const [form, question] = [byId("ask-form"), byId("question")];

let node = null; // the one that answers
let asking = new AbortController();

// The page shows a question as people read it, which need not be as the model was asked. So it keeps
// the groups that it has had, by both wordings, and asks a question that is copied from one as training did.
const known = new Map();
const mostKnown = 2000;
const spaced = (text) => text.trim().replace(/\s+/g, " ");

const examples = new Map(); // a group for each of the first few tasks. They hold still, to be clicked
const [mostExamples, longestExample] = [3, 300];

export function drawAsk(view) {
  if (node?.id !== view.shown[0].id) {
    asking.abort();
    examples.clear();
    fill(byId("answers"));
  }
  node = view.shown[0];
  fill(byId("ask-note"), `${view.testnet ? `${node.name}'s` : "the"} model, before training and now`);
  for (const group of view.shown.flatMap((shown) => shown.groups).filter((group) => group.prompt)) learn(group);
  const button = ([task, { prompt }]) => html("button", { type: "button", dir: "auto", title: task, "data-choice": task }, prompt);
  const lead = node.status.model === "starter" ? "The starter knows only the wording of its training. Try" : "Try a question from its training";
  fill(byId("examples"), examples.size > 0 && [html("span", {}, lead), [...examples].map(button)]);
}

function learn(group) {
  const { task, prompt } = group;
  for (const text of [group.question, prompt]) known.set(spaced(text), { task, prompt });
  while (known.size > mostKnown) known.delete(known.keys().next().value);
  if (!examples.has(task) && examples.size < mostExamples && prompt.length <= longestExample) examples.set(task, { task, prompt });
}

// asInTraining returns the task and the wording with which to ask what was typed.
function asInTraining(typed) {
  const example = [...examples.values()].find(({ prompt }) => prompt === typed);
  const shown = openGroup();
  if (shown?.prompt && spaced(shown.question) === spaced(typed)) return shown; // two tasks may have one question
  return example ?? known.get(spaced(typed)) ?? { task: "", prompt: typed };
}

onChoice(byId("examples"), (task) => {
  question.value = examples.get(task).prompt;
  form.requestSubmit();
});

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
  const { task, prompt } = asInTraining(question.value);
  question.value = prompt;
  const answers = [
    { model: "start", title: "Starting model" },
    { model: "trained", title: `After ${count(node.status.round)} rounds` },
  ].map((answer) => ({ ...answer, text: "", note: "Answering…" }));
  const draw = () => signal.aborted || fill(byId("answers"), answers.map(figure));
  draw();
  for (const answer of answers) listen(answer, task, signal, draw);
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
async function listen(answer, task, signal, draw) {
  const messages = [{ role: "user", content: question.value }];
  const body = JSON.stringify({ model: answer.model, messages, temperature: 0, stream: true });
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await request(`v1/chat/completions?${about(node)}&task=${encodeURIComponent(task)}`, { method: "POST", headers, body, signal });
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
