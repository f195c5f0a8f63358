// The run as the page carries it. A side is one seat of one game; rounds count from 0 here.

const run = JSON.parse(document.getElementById("data").textContent);
const strategies = new Map(run.strategies);
for (const pair of run.pairs) {
  Object.assign(pair, run.conditions[pair.condition], { players: pair.players.map((i) => run.players[i]) });
}

function side(pair, game, seat) {
  const [own, other] = [game.actions[seat - 1], game.actions[2 - seat]];
  const carried = Object.entries(game.seats[seat - 1] ?? {})
    .map(([name, letters]) => [name, letters.padEnd(own.length, letters)]);
  const facts = { own, other, intended: own, ...Object.fromEntries(carried) };
  return { pair, game, seat, turn: seat - 1, own, other, player: pair.players[seat - 1], facts };
}

const idParts = ({ pair, game, seat }, i) => [pair.condition, ...pair.players, game.number, i + 1, seat];
const outcome = (side, i) => 2 * (side.own[i] === "D") + (side.other[i] === "D");
const named = (player) => (player === "-" ? "an unnamed opponent" : player); // as in a log
const verb = (pair, action) => pair.verbs["CD".indexOf(action)];

// Each game of a player, as the sides that it took: both, in self-play. With no condition, under all.
function gamesOf(condition, player, opponent) {
  return run.pairs.filter((pair) => condition === "" || pair.condition === condition).flatMap((pair) => {
    const seats = [1, 2].filter((seat) =>
      pair.players[seat - 1] === player && (!opponent || pair.players[2 - seat] === opponent));
    const sidesOf = (game) => seats.filter((seat) => game.seats[seat - 1]).map((seat) => side(pair, game, seat));
    return seats.length ? pair.games.map(sidesOf).filter((sides) => sides.length) : [];
  });
}

// The pair and game that the parts of an id begin with, and the parts that are left.
function findGame([condition, ...rest]) {
  const pair = run.pairs.find((pair) => pair.condition === condition && pair.players.every((name, i) => name === rest[i]));
  const [number, ...left] = rest.slice(pair?.players.length);
  return [pair, pair?.games.find((game) => String(game.number) === number), left];
}

// The side and round that the parts of an id name. The round may lie past those that are carried.
function find(parts) {
  const [pair, game, left] = findGame(parts);
  const [round, seat] = left.map((part) => (/^\d+$/.test(part) ? +part : 0));
  const exists = left.length === 2 && game && round >= 1 && round <= game.rounds && (seat === 1 || seat === 2);
  return exists ? [side(pair, game, seat), round - 1] : null;
}

function wouldPlay(machine, side) {
  let memory = 0;
  return Array.from(side.own, (_, i) => {
    if (i) memory = machine.after[memory][outcome(side, i - 1)];
    return machine.p_cooperate[memory] ? "C" : "D";
  }).join("");
}

// The facts that follow from the moves. The others come with a model's side.
const WORKED_OUT = {
  own_before: (s) => "-" + s.own,
  other_before: (s) => "-" + s.other,
  own_earlier: (s) => "--" + s.own,
  other_earlier: (s) => "--" + s.other,
  opening_ends(s) {
    const end = Math.min(...[s.own, s.other].map((moves) => (moves.includes("D") ? moves.indexOf("D") : s.game.rounds - 1)));
    return ("N".repeat(end) + "Y").padEnd(s.own.length, "N");
  },
  ...Object.fromEntries(run.machines.map(([name, machine]) => [name, (s) => wouldPlay(machine, s)])),
};

// A fact of analyses/facts.py: one letter for each of a side's moves.
const fact = (side, name) => (side.facts[name] ??= WORKED_OUT[name]?.(side) ?? "");

// A rule of analyses/facts.py, as a test of a side's rounds.
function holds(rule, side) {
  const tests = Object.entries(rule).map(([name, wanted]) => {
    const [letters, same] = [fact(side, name), wanted === wanted.toUpperCase() ? null : fact(side, wanted)];
    return (i) => i < letters.length && (same === null ? wanted.includes(letters[i]) : letters[i] === same[i]);
  });
  return (i) => tests.every((test) => test(i));
}

const [ASIDE, MISS, HIT] = [0, 1, 2];

// A figure as the moves behind it. `roles` gives each move of a side: ASIDE if it does not count, HIT if it
// counts for the figure, and else MISS. The link round-3-5 is P(C) in those rounds.
function figure(link) {
  if (link.startsWith("like:")) return likeness(...link.split(":").slice(1).map((names) => names.split("+")));
  const [span, from = 1, to = span ? from : Infinity] = /^round-(\d+)(?:-(\d+))?$/.exec(link) ?? [];
  const measure = new Map(run.measures).get(span ? "C" : link);
  if (!measure) return null;
  const rounds = from === to ? `round ${from}` : `rounds ${from} to ${to}`;
  const [first, last] = [from - 1, +to];
  const picksMoves = span || (measure.hit.own === "C" && Object.keys(measure.among).length);
  return {
    words: span ? measure.words.replace("moves", `moves in ${rounds}`) : measure.words,
    isShare: Object.keys(measure.hit).length > 0,
    // Of P(C) in some situation, a reader looks for the situation; of any other share, for its hits.
    least: picksMoves ? MISS : HIT,
    roles(side) {
      const [among, hit] = [holds(measure.among, side), holds(measure.hit, side)];
      return new Uint8Array(side.own.length)
        .map((_, i) => (i >= first && i < last && among(i) ? (hit(i) ? HIT : MISS) : ASIDE));
    },
  };
}

// A strategy's share, as the games that no other candidate explains better. A subject's games are judged together.
// The link is like:OWN:CANDIDATES, and the moves that count are those that depart from the strategy.
function likeness(own, candidates = []) {
  if (![...own, ...candidates].every((name) => run.machines.some(([known]) => known === name))) return null;
  const departs = (side, name) => Array.from(side.facts.intended, (move, i) => move !== fact(side, name)[i]);
  return {
    words: `moves depart from ${own.join(" or ")}, in the games that it explains best`,
    isShare: true,
    least: HIT,
    choose(games) {
      const units = new Map();
      for (const side of games.flat()) {
        const key = side.game.subject ?? side;
        (units.get(key) ?? units.set(key, []).get(key)).push(side);
      }
      for (const sides of units.values()) {
        const errors = (name) => sides.reduce((sum, side) => sum + departs(side, name).filter(Boolean).length, 0);
        const fewest = Math.min(...[...own, ...candidates].map(errors));
        const like = own.find((name) => errors(name) === fewest);
        for (const side of sides) side.like = like;
      }
      return games.map((sides) => sides.filter((side) => side.like)).filter((sides) => sides.length);
    },
    roles: (side) => departs(side, side.like).map((differs) => (differs ? HIT : MISS)),
  };
}

// A text, or its pieces: each is new, or a stretch of the text before.
const spliced = (before, pieces) => (typeof pieces === "string" ? pieces
  : pieces.map((piece) => (typeof piece === "string" ? piece : before.slice(...piece))).join(""));

// What embedded.py packed for a turn of a round, or null if it had no room for it. The transcript is at -1.
async function stored({ pair, game }, i, turn) {
  if (i >= game.actions[0].length) return null;
  let place = pair.games.slice(0, pair.games.indexOf(game)).reduce((sum, g) => sum + g.actions[0].length, i);
  for (const chunk of pair.audits ?? []) {
    if (place < chunk[0]) {
      const rounds = await (chunk.unpacked ??= unpack(chunk[1]));
      return JSON.parse(rounds.slice(0, place + 1).map((texts) => texts.at(turn)).reduce(spliced, ""));
    }
    place -= chunk[0];
  }
  return null;
}

// As much of a decision as its game's letters tell.
function outline(side, i) {
  const { pair, game, seat } = side;
  return {
    id: idParts(side, i).join("/"), condition: pair.condition, prompt: pair.prompt, factors: pair.factors,
    game: game.number, round: i + 1, seat, player: side.player, opponent: pair.players[2 - seat],
    action: side.own[i], opponent_action: side.other[i], intended: side.facts.intended[i],
    points: pair.payoffs?.[seat - 1][outcome(side, i)],
    history: { own: side.own.slice(0, i), opponent: side.other.slice(0, i) },
  };
}

// What `pdflow audit RUN DECISION --json` prints, or null if the page does not carry it.
async function audit(side, i) {
  const { pair, game, turn } = side;
  const kept = await stored(side, i, turn);
  if (!kept) return null;
  if (pair.transcribed) {
    const [own, ...others] = [turn, ...pair.facing[turn]].map((each) => game.actions[each].slice(0, i));
    return { ...kept, history: others.length > 1 ? { own, others } : { own, opponent: others[0] } };
  }
  return {
    ...outline(side, i), prediction: null, p_cooperate: null, valid_mass: null, status: "ok", reply: null, key: null, steps: {},
    reasoning: null, first: null,
    strategy: { name: strategies.get(side.player), p_cooperate: kept[0] },
    model: null, decoding: null, messages: null, rendered_prompt: null, draw: kept[1], attempts: [], calls: [],
    low_scores: null,
  };
}
