// One decision, as `pdflow audit` shows it. A probe's page uses the parts.

function facts(pairs) {
  return element("dl", {}, Object.entries(pairs).filter(([, value]) => value !== null && value !== undefined)
    .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, visible(String(value)))]));
}

function reply(attempt) {
  if (attempt.reply === "") return note("The reply was empty.");
  const letters = Array.from(attempt.reply); // the parser counts code points
  const [start, end] = attempt.span ?? [0, 0];
  const part = (from, to) => visible(letters.slice(from, to).join(""));
  return element("pre", {}, part(0, start), end > start && element("mark", {}, part(start, end)), part(end));
}

function answers(list) {
  const row = (tag, first, ...rest) => element("tr", {},
    element(tag, { class: "name" }, first), rest.map((text) => element(tag, {}, text)));
  return element("div", { class: "scroll" }, element("table", {},
    element("thead", {}, row("th", "Answer", "Score", "Probability", "Chance", "")),
    element("tbody", {}, list.map((a) => row("td", visible(a.text),
      digits(a.score), digits(a.probability), digits(a.chance), a.drawn ? "drawn" : "")))));
}

const modelFacts = ({ model, decoding }) => model && {
  Model: `${model.name || "a folder"} (${model.dtype ?? model.source})`, Revision: model.revision, Adapter: model.adapter,
  Omit: model.omit?.join(", "), "Extra body": model.extra_body,
  Decoding: Object.entries(decoding).map(([key, value]) => `${key} ${JSON.stringify(value)}`).join(", "),
};
const folded = (title, ...children) => element("details", {}, element("summary", {}, title), ...children);
const quoted = (title, text) => [element("h4", {}, visible(title)), element("pre", {}, visible(text))];
const turns = (messages, lead = "") => messages.flatMap((m) => quoted(`${lead}${m.role} message`, m.content));

function attempt(a, index) {
  const asked = turns(a.follow_up ?? [], "then, ");
  const thought = a.reasoning ? quoted(`reasoning${a.thought_cut ? ", ended at its limit" : ""}`, a.reasoning) : [];
  const read = a.answers ? {} : {
    "Read as": a.action ?? (a.rule && a.prediction === null && !a.span ? "nothing" : null), Prediction: a.prediction, Rule: a.rule,
    Ended: a.finish_reason, Refused: a.refusal, Seed: a.seed ?? "none: greedy",
  };
  const tokens = [a.prompt_tokens && `${number(a.prompt_tokens)} read`, a.reply_tokens && `${number(a.reply_tokens)} written`];
  return [
    ...asked, ...thought,
    element("h4", {}, a.answers ? "scored answers" : `reply ${index + 1}`), a.answers ? answers(a.answers) : reply(a),
    facts({ ...read, Tokens: tokens.filter(Boolean).join(", ") || null, "Served as": a.served_model,
      "Not sent": a.omitted.join(", ") || null, Key: a.key }),
  ];
}

// What a model read and what it answered, for a step or for the move.
function exchange({ messages, attempts, rendered_prompt, low_scores: low }) {
  if (!messages) return [];
  const earlier = messages.length > 2 ? messages.slice(0, -1) : [];
  return [
    earlier.length > 0 && folded(`The ${earlier.length} earlier messages of this chat`, turns(earlier)),
    ...turns(messages.slice(earlier.length)),
    rendered_prompt && folded("The text that the model read", element("pre", {}, visible(rendered_prompt))),
    low && folded(`The valid answers held only ${digits(low.valid_mass)} of the probability, so the model wrote`,
      answers(low.answers), facts({ Key: low.key })),
    ...attempts.flatMap(attempt),
  ];
}

const STATUS = {
  partial: "partial: the move was read, but no prediction",
  asked: "asked: the reply could not be read, so the model was asked for the label alone",
  told: "told: the model was not asked",
  unread: "unread: no answer could be read, and nothing stands in for it",
};

function step(call) {
  const isCall = ["ask", "score"].includes(call.kind); // an agent's, named "call 1" and so on
  return element("section", { class: "call" }, element("h3", {}, visible(`${isCall ? "C" + call.step.slice(1) : `Step ${call.step}`}: ${call.kind}`)), facts({
    Answer: isCall ? null : call.answer, Status: STATUS[call.status], Draw: digits(call.draw, 6),
    Expected: call.expected === null ? null : `${call.expected} (${call.right ? "right" : "wrong"})`,
  }), exchange(call));
}

function status(d) {
  if (d.status !== "fallback") return STATUS[d.status];
  let by = d.attempts.at(-1).answers ? "a draw among the scored answers" : d.others ? "a draw among the legal actions" : "a coin flip";
  if (["cooperate", "defect"].includes(d.decoding.on_invalid)) by = "a fixed rule";
  return `fallback: no reply could be read, so ${by} chose the move (on_invalid = "${d.decoding.on_invalid}")`;
}

function prediction(d, isDrawn) {
  if ((d.prediction ?? null) === null) return null;
  if (isDrawn) return `${d.prediction} (drawn by the fallback, so not the model's)`;
  return d.opponent_action === null ? d.prediction : `${d.prediction} (${d.prediction === d.opponent_action ? "right" : "wrong"})`;
}

// Quoted for a POSIX shell. An imported log has no decisions to audit, and so no command.
function command(id) {
  const word = /^[\w/,.=@+-]+$/.test(id) ? id : `'${id.replaceAll("'", `'"'"'`)}'`;
  return viewer.dataset.command && element("pre", { id: "command" }, `${viewer.dataset.command} ${word}`);
}

const elsewhere = (what, id) => [note(`This page does not carry ${what}.`), command(id)];

// `d` is all that audit gives, or else only the decision's outline.
function describe(d, pair) {
  const escaped = (unit) => "\\u" + unit.charCodeAt(0).toString(16).padStart(4, "0");
  const did = pair.verbs ? `${named(d.player)} ${verb(pair, d.action)}, and ${named(d.opponent)} ${verb(pair, d.opponent_action)}`
    : `${d.player} played ${d.action}${pair.turns[0].includes("/") ? ` (${d.stage})` : ""}`;
  const spelled = (line) => (typeof line === "string" ? line : line.join(" ")) || "none yet";
  const isDrawn = d.status === "fallback" && !d.calls.some((call) => call.kind === "prediction");
  const json = JSON.stringify(d, null, 2).replace(/[^\n -~]/g, escaped);
  return [
    element("h3", {}, visible(`Round ${number(d.round)}: ${did}`)),
    facts({
      Decision: d.id, Points: d.points, Status: status(d),
      Intended: d.intended === d.action ? null : `${d.intended}, flipped by noise`,
      Prediction: prediction(d, isDrawn), Others: d.others?.join(", "),
      Strategy: d.strategy?.name, Message: d.strategy?.said?.[0], Agent: d.agent,
      Chances: d.chances && Object.entries(d.chances).map(([action, p]) => `${action} ${digits(p)}`).join(", "),
      "P(C)": digits((d.strategy ?? d).p_cooperate),
      "Valid mass": digits(d.valid_mass), Draw: digits(d.draw, 6),
    }),
    (d.calls ?? []).map(step),
    d.messages && element("section", { class: "call" }, element("h3", {}, "The move"), exchange(d)),
    d.memory && element("section", { class: "call" }, element("h3", {}, "Memory after the move"),
      element("pre", {}, visible(JSON.stringify(d.memory, null, 2)))),
    element("h3", {}, d.model ? "History and model" : "History"),
    facts({
      "Own history": spelled(d.history.own),
      [d.history.others ? "Others'" : "Opponent's"]: (d.history.others ?? [d.history.opponent]).map(spelled).join("\n"),
      ...modelFacts(d),
    }),
    d.calls ? [command(d.id), folded("The same as JSON", element("pre", { id: "audit" }, json))]
      : viewer.dataset.command && elsewhere("how this move was decided", d.id),
  ].flat();
}
