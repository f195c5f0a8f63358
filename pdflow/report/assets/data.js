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
  return [side.pair.prompt, ...side.pair.players, side.index + 1, i + 1, side.seat];
}

// Each game of a player, as the sides that it took: both, in self-play.
function gamesOf(prompt, player, opponent) {
  return run.pairs.filter((pair) => pair.prompt === prompt).flatMap((pair) => {
    const seats = [1, 2].filter((seat) =>
      pair.players[seat - 1] === player && (!opponent || pair.players[2 - seat] === opponent));
    return seats.length ? pair.games.map((_, i) => seats.map((seat) => side(pair, i, seat))) : [];
  });
}

function find(parts) {
  const [prompt, first, second] = parts;
  const [game, round, seat] = parts.slice(3).map((part) => (/^\d+$/.test(part) ? +part : 0));
  const pair = run.pairs.find((pair) =>
    pair.prompt === prompt && pair.players[0] === first && pair.players[1] === second);
  if (parts.length !== 6 || !pair?.games[game - 1] || (seat !== 1 && seat !== 2)) return null;
  const found = side(pair, game - 1, seat);
  return found.own[round - 1] ? [found, round - 1] : null;
}

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

// What `pdflow audit RUN DECISION --json` prints.
async function audit(side, i) {
  const { pair, seat } = side;
  pair.unpacked ??= unpack(pair.details);
  const stored = (await pair.unpacked)[side.index][seat - 1][i];
  const history = { own: side.own.slice(0, i), opponent: side.other.slice(0, i) };
  if (!strategies.has(side.player)) return { ...stored, history };
  return {
    id: idParts(side, i).join("/"), prompt: pair.prompt, game: side.index + 1, round: i + 1, seat,
    player: side.player, opponent: pair.players[2 - seat],
    action: side.own[i], opponent_action: side.other[i], intended: side.intended[i],
    points: run.payoffs[side.own[i] + side.other[i]],
    prediction: null, p_cooperate: null, valid_mass: null, status: "ok", reply: null, key: null,
    history, strategy: { name: strategies.get(side.player), p_cooperate: stored[0] },
    model: null, decoding: null, messages: null, rendered_prompt: null, draw: stored[1], attempts: [],
  };
}

// A figure as the moves behind it: `among` picks those that count, and `hit` those counted for it.
// A figure that is no share of them has no `hit`.
function figure(mark, sides) {
  const [kind, a, b] = mark.split("-");
  const all = () => true;
  const cooperated = (s, i) => s.own[i] === "C";
  const predicted = (s, i) => s.said[i] === "C" || s.said[i] === "D";
  const right = (s, i) => s.said[i] === s.other[i];
  const before = (s, i) => (i ? s.other[i - 1] : "C");
  const make = (words, among, hit) => ({ words, among, hit });
  switch (kind) {
    case "all":
      return make("decisions", all);
    case "predicted":
      return make("decisions had a prediction", predicted);
    case "scored":
      // A model either scores every decision, or only its fallbacks.
      return make("decisions were scored. The figure is a mean over their scores",
        sides.some((s) => /f/i.test(s.status)) ? (s, i) => /f/i.test(s.status[i]) : all);
    case "C":
      return make("moves were C", all, cooperated);
    case "CC": case "DC": case "DD":
      return make(`rounds had its ${kind[0]} against a ${kind[1]}`, all,
        (s, i) => s.own[i] + s.other[i] === kind);
    case "after":
      return make(`moves after ${a} were C`, (s, i) => s.own[i - 1] + s.other[i - 1] === a, cooperated);
    case "round":
      return make(`moves in ${b ? `rounds ${a} to ${b}` : `round ${a}`} were C`,
        (s, i) => i + 1 >= +a && i + 1 <= +(b ?? a), cooperated);
    case "like": {
      const grim = (s, i) => (s.other.slice(0, i).includes("D") ? "D" : "C");
      const would = new Map([["cooperate", () => "C"], ["defect", () => "D"], ["gt", grim], ["t4t", before]]);
      return would.has(a) && make(`intended moves were those of ${a}`, all,
        (s, i) => s.intended[i] === would.get(a)(s, i));
    }
    case "right":
      return make(`predictions${a ? ` of ${a}` : ""} were right`,
        a ? (s, i) => s.said[i] === a : predicted, right);
    case "said":
      return make(`predictions were ${a}`, predicted, (s, i) => s.said[i] === a);
    case "confusion":
      return a && make(`predictions said ${a[0]} when the opponent did ${a[1]}`, predicted,
        (s, i) => s.said[i] + s.other[i] === a);
    case "repeat":
      return make("predicted moves repeated the opponent's last", predicted,
        (s, i) => before(s, i) === s.other[i]);
    case "commoner": {
      const { hits, count } = tally(sides, make("", predicted, (s, i) => s.other[i] === "C"));
      const move = 2 * hits >= count ? "C" : "D";
      return make(`predicted moves turned out ${move}`, predicted, (s, i) => s.other[i] === move);
    }
    case "fallback": case "partial":
      return make(`decisions had the status ${kind}`, all, (s, i) => s.status[i]?.toLowerCase() === kind[0]);
    case "truncated":
      return make("decisions had a reply cut off", all, (s, i) => s.status[i] < "a");
  }
  return null;
}

function tally(sides, figure) {
  const sums = { hits: 0, count: 0, points: 0 };
  for (const side of sides) {
    for (let i = 0; i < side.own.length; i++) {
      if (figure && !figure.among(side, i)) continue;
      sums.count += 1;
      sums.hits += figure?.hit?.(side, i) ? 1 : 0;
      sums.points += run.payoffs[side.own[i] + side.other[i]];
    }
  }
  return sums;
}
