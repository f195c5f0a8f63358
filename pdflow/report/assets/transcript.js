// A game as a conversation, beside a decision. runner/transcript.py wrote its lines.

const TRANSCRIPT_ROUNDS = 50; // drawn at a time
let reading = null; // the game and the first round that are drawn

const gameParts = (pair, game) => [pair.condition, ...pair.players, game.number];
const transcriptLink = (pair, game, text) => element("a", { href: address("transcript", ...gameParts(pair, game)) }, text);

function drawRound({ round, lines, points }, pair) {
  const line = ({ id, seat, player, verb, text }) =>
    element("a", { class: `line seat-${seat % 6} verb-${verb.replace(" ", "-")}`, href: address("transcript", ...id.split("/")) },
      element("b", {}, visible(seated(pair, seat, player))), element("i", {}, verb), element("span", {}, visible(text)));
  return element("section", { class: "round" },
    element("h3", {}, `Round ${number(round)} `, element("small", {}, `${pair.unit} ${score(points)}`)),
    lines.map(line));
}

// Copies of one player are told apart by seat, as are the seats that a stage's name counts.
const seated = ({ players }, seat, player) =>
  (players.length > 2 || players[0] === players[1] ? `${seat} ${player}` : player);

async function drawTranscript(pair, game, from) {
  const mine = (reading = { game, from });
  const end = Math.min(from + TRANSCRIPT_ROUNDS, game.rounds);
  const kept = await Promise.all(Array.from({ length: end - from }, (_, n) => stored({ pair, game }, from + n, -1)));
  if (reading !== mine) return;
  const rounds = kept.filter(Boolean);
  const turn = (id, text, to) => button(id, text, () => drawTranscript(pair, game, to));
  const beside = (step, text) => {
    const other = pair.games[pair.games.indexOf(game) + step];
    return other && transcriptLink(pair, other, text);
  };
  fill(gamesPane,
    element("nav", {}, beside(-1, "Previous game"), beside(1, "Next game"),
      run.measures && element("a", { href: address("games", pair.condition, ...pair.players) }, "All games of this pair")),
    from > 0 && turn("earlier", "Earlier", from - TRANSCRIPT_ROUNDS),
    rounds.map((round) => drawRound(round, pair)),
    rounds.length < kept.length ? elsewhere(`this game from round ${number(from + rounds.length + 1)} on`, gameParts(pair, game).join("/"))
      : end < game.rounds && turn("later", "Later", end));
  gamesPane.scrollTop = 0;
}

// `parts` are those of a game's id, or of a decision's.
async function showTranscript(parts) {
  const hash = location.hash;
  const [pair, game, [round, ...turnParts] = []] = findGame(parts);
  const turn = pair?.turns?.indexOf(turnParts.join("/"));
  if (!game || !pair.transcribed || (round && (turn < 0 || !/^[1-9]\d*$/.test(round) || +round > game.rounds))) {
    return showMissing(parts, round ? "decision" : "transcript");
  }
  list = null;
  heading.textContent = `${pair.players.join(" v ")}, game ${number(game.number)}`;
  tally.textContent = `Under ${pair.condition}: ${counted(game.rounds, "round")}, ${pair.unit} ${score(game.points)}.`;
  tools.hidden = true;
  const from = round ? round - 1 - ((round - 1) % TRANSCRIPT_ROUNDS) : reading?.game === game ? reading.from : 0;
  if (reading?.game !== game || reading.from !== from) await drawTranscript(pair, game, from);
  const shown = round && (await audit({ pair, game, turn }, round - 1));
  if (location.hash !== hash) return; // another line was chosen meanwhile
  const own = address("transcript", ...parts);
  const lines = [...gamesPane.querySelectorAll(".line")];
  for (const line of lines) line.toggleAttribute("data-chosen", line.getAttribute("href") === own);
  const its = lines.filter((line) => line.hasAttribute("data-chosen"));
  const clicked = its.includes(document.activeElement) ? document.activeElement : its[0];
  if (!round) return fill(decisionPane, note("Choose a line to see how it came about."));
  if (!shown) return fill(decisionPane, elsewhere("that decision", parts.join("/")));
  showAudit(shown, pair, () => clicked);
  decisionPane.focus();
}

// The page's list of transcripts, which is made when its fold is first opened.
const index = document.querySelector("#transcripts details");
function listTranscripts() {
  if (index.querySelector("dl")) return;
  const pairs = run.pairs.filter((pair) => pair.transcribed);
  index.append(...[...new Set(pairs.map((pair) => pair.condition))].flatMap((condition) => [
    element("h3", {}, condition),
    element("dl", {}, pairs.filter((pair) => pair.condition === condition).flatMap((pair) => [
      element("dt", {}, pair.players.join(" v ")),
      element("dd", {}, pair.games.flatMap((game) => [transcriptLink(pair, game, number(game.number)), " "])),
    ])),
  ]));
}
index?.addEventListener("toggle", listTranscripts);
