"use strict";
// The run as the page carries it. A side is one seat of one game; rounds count from 0 here.

const run = JSON.parse(document.getElementById("data").textContent);
const strategies = new Map(run.strategies);

function side(pair, index, seat) {
  const game = pair.games[index];
  const own = game.actions[seat - 1];
  return {
    pair, index, seat, own,
    other: game.actions[2 - seat],
    player: pair.players[seat - 1],
    intended: game.intended?.[seat - 1] ?? own,
    said: game.said?.[seat - 1] ?? "",
    status: game.status?.[seat - 1] ?? "",
  };
}

function idParts(side, i) {
  return [side.pair.condition, ...side.pair.players, side.index + 1, i + 1, side.seat];
}

// Each game of a player, as the sides that it took: both, in self-play.
function gamesOf(condition, player, opponent) {
  return run.pairs.filter((pair) => pair.condition === condition).flatMap((pair) => {
    const seats = [1, 2].filter((seat) =>
      pair.players[seat - 1] === player && (!opponent || pair.players[2 - seat] === opponent));
    return seats.length ? pair.games.map((_, i) => seats.map((seat) => side(pair, i, seat))) : [];
  });
}

function find(parts) {
  const [condition, first, second] = parts;
  const [game, round, seat] = parts.slice(3).map((part) => (/^\d+$/.test(part) ? +part : 0));
  const pair = run.pairs.find((pair) =>
    pair.condition === condition && pair.players[0] === first && pair.players[1] === second);
  if (parts.length !== 6 || !pair?.games[game - 1] || (seat !== 1 && seat !== 2)) return null;
  const found = side(pair, game - 1, seat);
  return found.own[round - 1] ? [found, round - 1] : null;
}

const verb = (pair, seat, action) => pair.verbs[seat - 1]["CD".indexOf(action)];

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

// A text, or its pieces: each is new, or a stretch of the text before.
const spliced = (before, pieces) => (typeof pieces === "string" ? pieces
  : pieces.map((piece) => (typeof piece === "string" ? piece : before.slice(...piece))).join(""));

// What `pdflow audit RUN DECISION --json` prints.
async function audit(side, i) {
  const { pair, seat } = side;
  pair.unpacked ??= unpack(pair.details);
  const rounds = (await pair.unpacked)[side.index][seat - 1];
  const stored = rounds[i];
  const history = { own: side.own.slice(0, i), opponent: side.other.slice(0, i) };
  if (!strategies.has(side.player)) return { ...JSON.parse(rounds.slice(0, i + 1).reduce(spliced, "")), history };
  return {
    id: idParts(side, i).join("/"), prompt: pair.prompt, game: side.index + 1, round: i + 1, seat,
    player: side.player, opponent: pair.players[2 - seat],
    action: side.own[i], opponent_action: side.other[i], intended: side.intended[i],
    points: pair.payoffs[seat - 1][outcome(side, i)],
    prediction: null, p_cooperate: null, valid_mass: null, status: "ok", reply: null, key: null,
    condition: pair.condition, factors: pair.factors, steps: {}, calls: [],
    history, strategy: { name: strategies.get(side.player), p_cooperate: stored[0] },
    model: null, decoding: null, messages: null, rendered_prompt: null, draw: stored[1], attempts: [],
  };
}

const outcome = (side, i) => ["CC", "CD", "DC", "DD"].indexOf(side.own[i] + side.other[i]);
const spelled = (text, letter) => Array.from(text, letter).join("");

function wouldPlay(machine, side) {
  let memory = 0;
  return spelled(side.own, (_, i) => {
    if (i) memory = machine.after[memory][outcome(side, i - 1)];
    return machine.p_cooperate[memory] ? "C" : "D";
  });
}

// The facts of analysis/facts.py, for these sides. Each gives a side one letter for each move.
function factsOf(sides) {
  const predicted = sides.flatMap((s) => [...s.other].filter((_, i) => /[CD]/.test(s.said[i] ?? "")));
  const commoner = 2 * predicted.filter((move) => move === "C").length >= predicted.length ? "C" : "D";
  // A model either scores every decision, or only its fallbacks.
  const scored = sides.some((s) => /f/i.test(s.status)) ? /f/i : /./;
  return {
    own: (s) => s.own,
    other: (s) => s.other,
    intended: (s) => s.intended,
    own_before: (s) => "-" + s.own,
    other_before: (s) => "-" + s.other,
    own_earlier: (s) => "--" + s.own,
    other_earlier: (s) => "--" + s.other,
    opening_ends: (s) => {
      const end = Math.min(...[s.own, s.other].map((moves) => (moves + "D").indexOf("D")), s.own.length - 1);
      return spelled(s.own, (_, i) => (i === end ? "Y" : "N"));
    },
    ...Object.fromEntries(run.machines.map(([name, machine]) => [name, (s) => wouldPlay(machine, s)])),
    said: (s) => s.said,
    status: (s) => s.status.toUpperCase(),
    cut_off: (s) => spelled(s.status, (status) => (status < "a" ? "Y" : "N")),
    scored: (s) => spelled(s.status, (status) => (scored.test(status) ? "Y" : "N")),
    commoner: (s) => commoner.repeat(s.own.length),
  };
}

// A figure as the moves behind it: `among` picks those that count, and `hit` those counted for it.
// A figure that is no share of them has no `hit`. The link round-3-5 is P(C) in those rounds.
function figure(link, sides) {
  const [span, from = 1, to = span ? from : Infinity] = /^round-(\d+)(?:-(\d+))?$/.exec(link) ?? [];
  const measure = new Map(run.measures).get(span ? "C" : link);
  if (!measure) return null;
  const known = factsOf(sides);
  const fact = (name, s, i) => ((s.facts ??= {})[name] ??= known[name](s))[i] ?? "-";
  const holds = (rule) => (s, i) => Object.entries(rule).every(([name, wanted]) =>
    (wanted in known ? fact(wanted, s, i) : wanted).includes(fact(name, s, i)));
  const among = holds(measure.among);
  const rounds = from === to ? `round ${from}` : `rounds ${from} to ${to}`;
  return {
    words: span ? measure.words.replace("moves", `moves in ${rounds}`) : measure.words,
    among: (s, i) => i + 1 >= +from && i + 1 <= +to && among(s, i),
    hit: Object.keys(measure.hit).length ? holds(measure.hit) : undefined,
  };
}

function tally(sides, figure) {
  const sums = { hits: 0, count: 0, points: 0 };
  for (const side of sides) {
    for (let i = 0; i < side.own.length; i++) {
      if (figure && !figure.among(side, i)) continue;
      sums.count += 1;
      sums.hits += figure?.hit?.(side, i) ? 1 : 0;
      sums.points += side.pair.payoffs[side.seat - 1][outcome(side, i)];
    }
  }
  return sums;
}
