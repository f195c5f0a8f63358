// The viewer. Its state is the address: #games/CONDITION/PLAYER/OPPONENT, #decision/ID or
// #moves/CONDITION/PLAYER/FIGURE, which for a change ends in the other condition.
// Replies are untrusted, so text only ever enters the page as text nodes.

const MOVES_AT_ONCE = 1500;
const [viewer, heading, gamesPane, decisionPane] =
  ["viewer", "viewer-title", "games", "decision"].map((id) => document.getElementById(id));

function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const note = (text) => element("p", { class: "note" }, text);
const address = (...parts) => "#" + parts.map(encodeURIComponent).join("/");
const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 6 });
const digits = (value) => (value === null ? null : String(+value.toPrecision(4)));
// Control and direction codes are spelled out, so that a reply cannot pass for another.
const visible = (text) => text.replace(/(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}\p{Cs}]/gu,
  (code) => `\\u{${code.codePointAt(0).toString(16)}}`);

function move(side, i, figure, counts) {
  const action = side.own[i];
  const flags = [
    side.intended[i] !== action && "flipped by noise",
    side.status[i]?.toLowerCase() === "f" && "fallback",
  ].filter(Boolean);
  let role = "";
  if (figure) role = counts && figure.among(side, i) ? (figure.hit?.(side, i) === false ? "miss" : "hit") : "aside";
  const label = [`Round ${i + 1}: ${side.player} ${verb(side.pair, side.seat, action)}`, ...flags];
  if (/[CD]/.test(side.said[i] ?? "")) label.push(`predicted ${side.said[i]}`);
  if (role === "hit") label.push("counted");
  return element("a", {
    class: `move ${action} ${role} ${flags.length ? "flagged" : ""}`,
    href: address("decision", ...idParts(side, i)),
    title: label.join(", "), "aria-label": label.join(", "), tabindex: -1,
  }, action);
}

function strip(sides, figure) {
  const { pair, index } = sides[0];
  const rows = [1, 2].map((seat) => side(pair, index, seat));
  const node = element("div", { class: "strip" }, rows.flatMap((row) => [
    element("span", { title: row.player }, row.player),
    element("div", {}, Array.from(row.own, (_, i) =>
      move(row, i, figure, sides.some((s) => s.seat === row.seat)))),
  ]));
  // One stop of the Tab key for each game; the arrow keys move within it.
  node.querySelectorAll("div")[sides[0].seat - 1].firstChild.tabIndex = 0;
  const score = rows.map((row) => number(tally([row]).points)).join(" : ");
  return [element("h3", {}, `${pair.players.join(" v ")}, game ${index + 1} (${score})`), node];
}

function addStrips(games, figure, start, atLeast = 0) {
  let end = start;
  for (let moves = 0; end < games.length && (moves < MOVES_AT_ONCE || end < atLeast); end++) {
    gamesPane.append(...strip(games[end], figure));
    moves += 2 * games[end][0].own.length;
  }
  if (end === games.length) return;
  const more = element("button", { type: "button" }, `Show more (${number(games.length - end)} left)`);
  more.onclick = () => {
    addStrips(games, figure, end);
    more.nextSibling.nextSibling.querySelector("[tabindex='0']").focus();
    more.remove();
  };
  gamesPane.append(more);
}

function inWords(sides, mark) {
  const counted = figure(mark, sides);
  const { hits, count, points } = tally(sides, counted);
  let sum = `${number(points)} points in ${number(count)} rounds`;
  if (counted) sum = `${counted.hit ? `${number(hits)} of ` : ""}${number(count)} ${counted.words}`;
  return sum + (run.whole ? "." : ", in the part of the run that this page carries.");
}

// The heat map's cell holds the pair's intervals.
function meeting(...names) {
  const cells = [...document.querySelectorAll(".heat a")];
  const cell = cells.find((a) => decodeURIComponent(a.hash) === ["#games", ...names].join("/"));
  return cell ? [element("p", { id: "meeting" }, cell.title)] : [];
}

function showGames({ condition, player, opponent, mark = "", versus, wanted }) {
  const games = gamesOf(condition, player, opponent);
  const counted = figure(mark, games.flat());
  heading.textContent = `${player}${opponent ? ` against ${opponent}` : ""}, under ${condition}`;
  decisionPane.replaceChildren(note("Choose a move to see how it was decided."));
  gamesPane.scrollTop = 0;
  if (!games.length) {
    gamesPane.replaceChildren(note("This page does not carry these games. Use pdflow audit."));
    return;
  }
  const others = gamesOf(versus, player).flat();
  const comparison = () => element("p", { id: "versus" },
    element("a", { href: address("moves", versus, player, mark, condition) }, `Under ${versus}`),
    `: ${inWords(others, mark)}`);
  gamesPane.replaceChildren(
    element("p", { id: "tally" }, inWords(games.flat(), mark)),
    ...(others.length ? [comparison()] : []),
    ...(opponent ? meeting(condition, player, opponent) : []),
    note((counted ? `Those are filled${counted.hit ? ", and the others that count are outlined" : ""}. ` : "") +
      "Seat 1 is above. A star marks a fallback or a flip by noise. Arrow keys move within a game."));
  const place = games.findIndex(([s]) => s.pair === wanted?.pair && s.index === wanted.index);
  addStrips(games, counted, 0, place + 1);
}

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

const folded = (title, ...children) => element("details", {}, element("summary", {}, title), ...children);
const quoted = (title, text) => [element("h4", {}, visible(title)), element("pre", {}, visible(text))];
const turns = (messages, lead = "") => messages.flatMap((m) => quoted(`${lead}${m.role} message`, m.content));

function attempt(a, index) {
  const asked = turns(a.follow_up ?? [], "then, ");
  const thought = a.reasoning ? quoted("reasoning, which is never read as the answer", a.reasoning) : [];
  const read = a.answers ? {} : {
    "Read as": a.action ?? (a.prediction || a.span ? null : "nothing"), Prediction: a.prediction, Rule: a.rule,
    Ended: a.finish_reason, Seed: a.seed ?? "none: greedy",
  };
  const tokens = [a.prompt_tokens && `${number(a.prompt_tokens)} read`, a.reply_tokens && `${number(a.reply_tokens)} written`];
  return [
    ...asked, ...thought,
    element("h4", {}, a.answers ? "scored answers" : `reply ${index + 1}`), a.answers ? answers(a.answers) : reply(a),
    facts({ ...read, Tokens: tokens.filter(Boolean).join(", ") || null, "Served as": a.served_model }),
  ];
}

// What a model read and what it answered, for a step or for the move.
function exchange({ messages, attempts, rendered_prompt }) {
  if (!messages) return [];
  const earlier = messages.length > 2 ? messages.slice(0, -1) : [];
  return [
    earlier.length > 0 && folded(`The ${earlier.length} earlier messages of this chat`, turns(earlier)),
    ...turns(messages.slice(earlier.length)),
    rendered_prompt && folded("The text that the model read", element("pre", {}, visible(rendered_prompt))),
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
  return element("section", { class: "call" }, element("h3", {}, `Step ${call.step}: ${call.kind}`), facts({
    Answer: call.answer, Status: STATUS[call.status], Draw: digits(call.draw),
    Expected: call.expected === null ? null : `${call.expected} (${call.right ? "right" : "wrong"})`,
  }), exchange(call));
}

function status(d) {
  if (d.status !== "fallback") return STATUS[d.status];
  let by = d.attempts.at(-1).answers ? "a draw among the scored answers" : "a coin flip";
  if (["cooperate", "defect"].includes(d.decoding.on_invalid)) by = "a fixed rule";
  return `fallback: no reply could be read, so ${by} chose the move (on_invalid = "${d.decoding.on_invalid}")`;
}

function describe(d, pair) {
  const escaped = (unit) => "\\u" + unit.charCodeAt(0).toString(16).padStart(4, "0");
  const did = [`${d.player} ${verb(pair, d.seat, d.action)}`, `${d.opponent} ${verb(pair, 3 - d.seat, d.opponent_action)}`];
  const json = JSON.stringify(d, null, 2).replace(/[^\n -~]/g, escaped);
  return [
    element("h3", {}, visible(`Round ${d.round}: ${did.join(", and ")}`)),
    facts({
      Decision: d.id, Points: d.points, Status: status(d),
      Intended: d.intended === d.action ? null : `${d.intended}, flipped by noise`,
      Prediction: d.prediction && `${d.prediction} (${d.prediction === d.opponent_action ? "right" : "wrong"})`,
      "P(C)": digits(d.strategy ? d.strategy.p_cooperate : d.p_cooperate),
      "Valid mass": digits(d.valid_mass), Draw: digits(d.draw), Strategy: d.strategy?.name,
    }),
    ...d.calls.map(step),
    d.model && element("section", { class: "call" }, element("h3", {}, "The move"), exchange(d)),
    element("h3", {}, d.model ? "History and model" : "History"),
    facts({
      "Own history": d.history.own || "none yet", "Opponent's": d.history.opponent || "none yet",
      Model: d.model && `${d.model.name || "a folder"} (${d.model.dtype ?? d.model.source})`, Revision: d.model?.revision,
      Decoding: d.decoding && Object.entries(d.decoding).map(([key, value]) => `${key} ${JSON.stringify(value)}`).join(", "),
      Key: d.key,
    }),
    folded("As pdflow audit --json", element("pre", { id: "audit" }, json)),
    note("The address of this page now opens this decision."),
  ].filter(Boolean);
}

async function showDecision(parts) {
  const [side, i] = find(parts) ?? [];
  const missing = (what) => note(`This page does not carry ${what}. Try: pdflow audit RUN ${parts.join("/")}`);
  if (!side) {
    heading.textContent = "No such decision here";
    gamesPane.replaceChildren(missing("that decision"));
    decisionPane.replaceChildren();
    return;
  }
  const [hash, href] = [location.hash, address("decision", ...idParts(side, i))];
  const link = () => [...gamesPane.querySelectorAll(".move")].find((a) => a.getAttribute("href") === href);
  const { condition, players } = side.pair;
  if (!link()) showGames({ condition, player: side.player, opponent: players[2 - side.seat], wanted: side });
  gamesPane.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const chosen = link();
  chosen.setAttribute("aria-current", "true");
  const nodes = side.pair.details ? describe(await audit(side, i), side.pair) : [missing("its details")];
  if (location.hash !== hash) return; // another move was chosen meanwhile
  decisionPane.replaceChildren(...nodes);
  chosen.focus();
}

function route() {
  let parts = [];
  try {
    parts = location.hash.slice(1).split("/").map(decodeURIComponent);
  } catch {
    // A mangled address shows the report.
  }
  const [view, ...rest] = parts;
  if (!["games", "moves", "decision"].includes(view) || !rest.length) {
    if (viewer.open) viewer.close();
    return;
  }
  if (!viewer.open) viewer.showModal();
  const [condition, player] = rest;
  if (view === "decision") showDecision(rest);
  else if (view === "games") showGames({ condition, player, opponent: rest[2] });
  else showGames({ condition, player, mark: rest[2], versus: rest[3] });
}

function leave() {
  history.pushState(null, "", location.href.split("#")[0]);
  viewer.close();
}

gamesPane.addEventListener("keydown", (event) => {
  const from = event.target;
  if (!from.matches(".move") || event.altKey) return;
  const row = from.parentNode;
  const rows = row.parentNode.querySelectorAll("div");
  const across = (to) => to.children[[...row.children].indexOf(from)];
  const to = {
    ArrowLeft: from.previousSibling, ArrowRight: from.nextSibling, Home: row.firstChild,
    End: row.lastChild, ArrowUp: across(rows[0]), ArrowDown: across(rows[1]),
  }[event.key];
  if (!to) return;
  event.preventDefault();
  to.focus();
});
gamesPane.addEventListener("focusin", ({ target }) => {
  if (!target.matches(".move")) return;
  target.closest(".strip").querySelector("[tabindex='0']").tabIndex = -1;
  target.tabIndex = 0;
});
document.getElementById("close").addEventListener("click", leave);
viewer.addEventListener("cancel", leave);
viewer.addEventListener("click", (event) => event.target === viewer && leave());
addEventListener("hashchange", route);
route();
