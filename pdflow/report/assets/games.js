// A list of games, as strips of moves. Only one page of it is drawn, so that any place opens at once.

const [BLOCK, STRIP_ROUNDS, PAGE_ROUNDS] = [5, 200, 600];

const flagsOf = (side, i) => [
  side.facts.status?.[i] === "F" && "fallback",
  side.facts.intended[i] !== side.own[i] && "noise",
].filter(Boolean);

const isMark = (side, i, figure) => (figure ? side.roles?.[i] >= figure.least : flagsOf(side, i).length > 0);

// A long game has several strips. Each knows the places of its marks.
function stripsOf(sides, figure) {
  const { pair, game, own } = sides[0];
  const rows = [1, 2].map((seat) => sides.find((s) => s.seat === seat) ?? side(pair, game, seat));
  const strips = [];
  for (let from = 0; from < own.length; from += STRIP_ROUNDS) {
    const strip = { pair, game, rows, from, to: Math.min(from + STRIP_ROUNDS, own.length), marks: [] };
    for (let i = from; i < strip.to; i++) for (const row of rows) if (isMark(row, i, figure)) strip.marks.push(place(row, i));
    strips.push(strip);
  }
  const marksInGame = strips.reduce((sum, strip) => sum + strip.marks.length, 0);
  return strips.map((strip) => Object.assign(strip, { marksInGame }));
}

// A move's place within its game, in the order of play.
const place = (side, i) => 2 * i + side.seat - 1;

function paged(strips) {
  const pages = [];
  let rounds = Infinity;
  for (const strip of strips) {
    if (rounds >= PAGE_ROUNDS) [rounds, pages[pages.length]] = [0, []];
    pages.at(-1).push(strip);
    rounds += strip.to - strip.from + BLOCK; // a heading takes room too
  }
  return pages;
}

// A player's games, with the moves behind a figure. `page`, `only` and `at` keep the reader's place.
function listOf({ condition, player, opponent, link = "", versus, subject = "" }) {
  const [all, shown] = [gamesOf(condition, player, opponent), figure(link)];
  const everyones = shown?.choose?.(all) ?? all;
  const subjects = [...new Set(everyones.map(([{ game }]) => game.subject))].filter(Boolean);
  const games = everyones.filter(([{ game }]) => !subject || game.subject === subject);
  for (const side of shown ? games.flat() : []) side.roles = shown.roles(side);
  const strips = games.flatMap((sides) => stripsOf(sides, shown));
  const marked = strips.filter((strip) => strip.marks.length);
  return { condition, player, opponent, link, versus, subject, subjects, games, figure: shown, strips, marked, only: false, page: 0, at: null };
}

const listed = (list) => (list.only ? list.marked : list.strips);
const pagesOf = (list) => paged(listed(list));
const holding = (strips, [side, i]) => strips.findIndex((s) => s.game === side.game && s.from <= i && i < s.to);

function turnTo(list, move) {
  list.only &&= holding(list.marked, move) >= 0;
  list.page = pagesOf(list).findIndex((strips) => holding(strips, move) >= 0);
  list.at = move;
}

// The first mark from a move on, or with no move the list's first.
function nextMark({ strips }, move, skipping = 0) {
  const here = move ? holding(strips, move) : -1;
  const later = strips[here]?.marks.find((mark) => mark >= place(...move) + skipping);
  const strip = later >= 0 ? strips[here] : strips.slice(here + 1).find((s) => s.marks.length);
  const mark = later ?? strip?.marks[0];
  return strip && [strip.rows[mark % 2], Math.floor(mark / 2)];
}

// Left and right follow a seat through the rounds. Up and down go to the other seat, and on to the next strip.
function neighbour(list, [{ game, seat }, i], key) {
  const strips = listed(list);
  const index = holding(strips, [{ game }, i]);
  const [before, here, after] = [-1, 0, 1].map((step) => strips[index + step]);
  const at = (strip, seat, offset) => strip && [strip.rows[seat - 1], Math.min(strip.from + offset, strip.to - 1)];
  const offset = i - here.from;
  return {
    ArrowLeft: offset ? at(here, seat, offset - 1) : at(before, seat, Infinity),
    ArrowRight: i + 1 < here.to ? at(here, seat, offset + 1) : at(after, seat, 0),
    ArrowUp: at(seat === 2 ? here : before, 3 - seat, offset), ArrowDown: at(seat === 1 ? here : after, 3 - seat, offset),
    Home: at(here, seat, 0), End: at(here, seat, Infinity),
  }[key];
}

function inWords({ games, figure }) {
  const sides = games.flat();
  const sum = (of) => sides.reduce((total, side) => total + of(side), 0);
  const atLeast = (role) => sum((side) => side.roles.reduce((count, each) => count + (each >= role), 0));
  const part = run.omissions.length ? ", in the part of the run that this page carries." : ".";
  if (!figure) {
    const rounds = counted(sum(({ game }) => game.rounds), "round");
    const points = sides.map(({ game, seat }) => game.points[seat - 1]);
    return (points.includes(null) ? "" : `${number(points.reduce((a, b) => a + b))} points in `) + rounds + part;
  }
  const count = atLeast(MISS);
  if (!count && run.omissions.length) return "This page carries none of the moves behind this figure.";
  return `${figure.isShare ? `${number(atLeast(HIT))} of ` : ""}${number(count)} ${figure.words}${part}`;
}

function moveLink(side, i, figure) {
  const [action, flags, said] = [side.own[i], flagsOf(side, i), side.facts.said?.[i] ?? "-"];
  const role = figure ? ["aside", "miss", "hit"][side.roles?.[i] ?? ASIDE] : "";
  const label = [
    `Round ${i + 1}: ${named(side.player)} ${verb(side.pair, action)}`, ...flags,
    said !== "-" && `predicted ${said}`, role === "hit" && "counted",
  ].filter(Boolean).join(", ");
  const link = element("a", {
    class: ["move", action, role, ...flags, isMark(side, i, figure) ? "mark" : ""].join(" "),
    href: address("decision", ...idParts(side, i)),
    title: label, "aria-label": label, tabindex: -1,
  }, action);
  return Object.assign(link, { move: [side, i] });
}

const score = (points) => points.map((each) => (each === null ? "?" : number(+each.toPrecision(8)))).join(" : ");

function drawStrip({ pair, game, rows, from, to, marks, marksInGame }, list) {
  const blocks = [];
  for (let start = from; start < to; start += BLOCK) {
    const rounds = Array.from({ length: Math.min(BLOCK, to - start) }, (_, n) => start + n);
    blocks.push(element("div", {}, element("small", { "aria-hidden": true }, number(start + 1)),
      rounds.flatMap((i) => rows.map((row) => moveLink(row, i, list.figure)))));
  }
  const about = [
    list.condition === "" && pair.condition,
    game.origin,
    to - from < game.rounds && `rounds ${number(from + 1)} to ${number(to)} of ${number(game.rounds)}`,
    list.marked.length && (marks.length < marksInGame ? `${number(marks.length)} of its ` : "") + counted(marksInGame, "mark"),
  ].filter(Boolean).join(" · ");
  const isCut = to === rows[0].own.length && to < game.rounds;
  return element("section", { class: "played" },
    element("h3", {}, `${pair.players.map(named).join(" v ")}, game ${number(game.number)}${game.points.every((points) => points === null) ? "" : ` (${score(game.points)})`} `,
      element("small", {}, about), pair.transcribed && " ", pair.transcribed && transcriptLink(pair, game, "Transcript")),
    element("div", { class: "strip" }, blocks),
    isCut && note(`Rounds ${number(to + 1)} to ${number(game.rounds)} are not in this page. The score counts them.`));
}

const cutNote = () => run.omissions.length && element("p", { id: "cut", class: "note" }, `This page carries only ${run.omissions.join(", and ")}.`);

// What stands beside the list's count, and how to read the list.
function preface(list) {
  const { condition, player, opponent, link, versus, figure } = list;
  const other = versus && listOf({ condition: versus, player, link });
  // The heat map's cell holds the pair's intervals.
  const cell = opponent && [...document.querySelectorAll(".heat a")]
    .find((a) => decodeURIComponent(a.hash) === ["#games", condition, player, opponent].join("/"));
  const { verbs } = list.strips[0].pair;
  const sign = (kind, letter, words) => element("span", {}, element("b", { class: `sign ${kind}` }, letter), ` ${words}`);
  const has = (name, test) => list.strips.some(({ rows }) => rows.some((row) => test(row.facts[name] ?? "", row)));
  return [
    other?.games.length && element("p", { id: "versus" },
      element("a", { href: address("moves", versus, player, link, condition) }, `Under ${versus}`), `: ${inWords(other)}`),
    cell && element("p", { id: "meeting" }, cell.title),
    cutNote(),
    element("p", { class: "legend note" },
      sign("C", "C", verbs[0]), sign("D", "D", verbs[1]),
      has("status", (letters) => letters.includes("F")) && sign("miss fallback", "", "fallback"),
      has("intended", (letters, row) => letters !== row.own) && sign("miss noise", "", "flipped by noise")),
    note(figure && `Those moves are filled${figure.isShare ? ", and the others that count are outlined" : ""}. `,
      "The first player is above. Arrow keys go from move to move."),
  ];
}
