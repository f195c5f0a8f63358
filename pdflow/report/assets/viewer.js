// The viewer: a list of games beside a decision. Its state is the address: #decision/ID,
// #transcript/ID, #games/CONDITION/PLAYER/OPPONENT or #moves/CONDITION/PLAYER/FIGURE, which for a change ends in the other condition.

const [tally, tools, subject, only, next, gamesPane] = ["tally", "tools", "subject", "only", "next", "games"].map((id) => document.getElementById(id));
const lists = new Map(); // by address, so that a list is found as it was left
let list = null;
let chosen = null; // the move whose decision is open
let cameFrom = () => null; // gives the link that the open decision leads back to

const moveLinks = () => [...gamesPane.querySelectorAll(".move")];
const isSame = (a, b) => a && b && a[0].game === b[0].game && place(...a) === place(...b);
const linkTo = (move) => moveLinks().find((link) => isSame(link.move, move));

function listAt(hash) {
  const [view, condition, player, third, versus] = partsOf(hash);
  if (!lists.has(hash)) {
    const made = listOf(view === "games" ? { condition, player, opponent: third } : { condition, player, link: third, versus });
    const first = made.figure && nextMark(made);
    if (first) turnTo(made, first);
    lists.set(hash, Object.assign(made, { hash }));
  }
  return lists.get(hash);
}

function draw() {
  const { condition, player, opponent, marked, page } = list;
  const pages = pagesOf(list);
  heading.textContent = `${player}${opponent ? ` against ${named(opponent)}` : ""}${condition ? `, under ${condition}` : ""}`;
  tally.textContent = pages.length ? inWords(list) : "";
  tools.hidden = !marked.length && list.subjects.length < 2;
  next.hidden = only.parentNode.hidden = !marked.length;
  subject.hidden = list.subjects.length < 2;
  fill(subject, new Option("All subjects", ""), list.subjects.map((name) => new Option(`Subject ${visible(name)}`, name)));
  subject.value = list.subject;
  only.checked = list.only;
  if (!pages.length) return fill(gamesPane, note("This page does not carry these games."), cutNote());
  const turn = (id, text, to) => pages[to] && button(id, text, () => {
    Object.assign(list, { page: to, at: null, scroll: 0 });
    draw();
    stop().focus();
  });
  fill(gamesPane, preface(list), turn("earlier", "Earlier", page - 1), pages[page].map((strip) => drawStrip(strip, list)),
    pages.length > 1 && element("p", { class: "note" }, turn("later", "Later", page + 1), ` Page ${number(page + 1)} of ${number(pages.length)}`));
  gamesPane.scrollTop = list.scroll ?? 0;
  choose(chosen);
  setStop(linkTo(list.at) ?? moveLinks()[list.games[0][0].seat - 1]);
}

// The list is one stop of the Tab key.
const stop = () => gamesPane.querySelector(".move[tabindex='0']");
function setStop(link) {
  stop()?.setAttribute("tabindex", -1);
  link.tabIndex = 0;
  nameNext();
}

const laterMark = () => nextMark(list, list.at, isSame(list.at, chosen) ? 1 : 0);
const nameNext = () => void (next.textContent = laterMark() ? "Next mark" : "Back to first mark");

function choose(move) {
  chosen = move;
  gamesPane.querySelector("[aria-current]")?.removeAttribute("aria-current");
  linkTo(move)?.setAttribute("aria-current", "true");
  nameNext();
}

// Makes a move the list's stop, on whichever page it is.
function goTo(move) {
  const link = linkTo(move);
  turnTo(list, move);
  if (link) setStop(link);
  else draw();
}

function showList(hash) {
  const wanted = listAt(hash);
  fill(decisionPane, note("Choose a move to see how it was decided."));
  if (list !== wanted) {
    list = wanted;
    draw();
  }
  choose(null);
  stop()?.focus({ preventScroll: !list.at });
}

function showMissing(parts, what) {
  list = reading = null;
  heading.textContent = `No such ${what} here`;
  tally.textContent = "";
  tools.hidden = true;
  fill(gamesPane, elsewhere(`that ${what}`, parts.join("/")), cutNote());
  fill(decisionPane);
}

function showAudit(shown, pair, from) {
  cameFrom = from;
  fill(decisionPane, button("back", "Back to the move (Esc)", () => cameFrom().focus()), describe(shown, pair));
  decisionPane.scrollTop = 0;
  cameFrom()?.scrollIntoView({ block: "nearest" }); // on a narrow screen, the decision has just taken the list's room
}

async function showDecision(parts) {
  const [hash, move] = [location.hash, find(parts)];
  if (!move?.[0].own[move[1]]) return showMissing(parts, "decision");
  // It opens beside the list that it was chosen from, or else beside its pair's games.
  const [{ pair, game, seat }, earlier] = [move[0], list];
  const counts = game.seats[seat - 1] ? seat : 3 - seat;
  const pairs = address("games", pair.condition, pair.players[counts - 1], pair.players[2 - counts]);
  list = listAt([history.state, earlier?.hash, pairs].find((hash) => hash && holding(listAt(hash).strips, move) >= 0));
  history.replaceState(list.hash, "");
  if (list !== earlier) fill(gamesPane);
  goTo(move);
  choose(move);
  const shown = (await audit(...move)) ?? outline(...move);
  if (location.hash !== hash) return; // another move was chosen meanwhile
  showAudit(shown, pair, stop);
  if (document.activeElement !== next) decisionPane.focus();
}

// A link to a folded section opens it.
function unfold(id) {
  const fold = document.getElementById(id)?.querySelector(".fold > details");
  if (!fold) return;
  fold.open = true;
  fold.scrollIntoView();
}

function route() {
  const [view, ...rest] = partsOf(location.hash);
  if (view && !rest.length) unfold(view);
  if (!["games", "moves", "decision", "transcript"].includes(view) || !rest.length) return viewer.close();
  if (!viewer.open) {
    list = reading = null;
    viewer.showModal();
  }
  // Only a 2x2 game has measures, and strips to show them in.
  if (view === "transcript" || !run.measures) return showTranscript(rest);
  reading = null;
  return view === "decision" ? showDecision(rest) : showList(location.hash);
}

function moveByKey(event, from) {
  const to = from && !event.altKey && neighbour(list, from, event.key);
  if (!to) return;
  event.preventDefault();
  goTo(to);
  stop().focus();
}

gamesPane.onkeydown = (event) => moveByKey(event, event.target.move);
// "Next mark" keeps the focus, so that it can be pressed again. The arrows go on from its mark.
next.onkeydown = (event) => moveByKey(event, stop()?.move);
gamesPane.addEventListener("focusin", ({ target }) => {
  if (!target.move) return;
  list.at = target.move;
  setStop(target);
});
// Choosing the open move again changes no address.
gamesPane.onclick = ({ target }) => void (target.getAttribute("aria-current") && decisionPane.focus());
gamesPane.onscroll = () => void (viewer.open && list && (list.scroll = gamesPane.scrollTop));
decisionPane.onkeydown = (event) => {
  if (event.key !== "Escape" || !cameFrom()?.isConnected) return;
  event.preventDefault();
  cameFrom().focus();
};
subject.onchange = () => {
  lists.set(list.hash, (list = { ...listOf({ ...list, subject: subject.value }), hash: list.hash }));
  fill(decisionPane, note("Choose a move to see how it was decided."));
  chosen = null;
  draw();
};
only.onchange = () => {
  Object.assign(list, { only: only.checked, page: 0, scroll: 0 });
  if (list.at && (!list.only || holding(list.marked, list.at) >= 0)) turnTo(list, list.at);
  draw();
  stop().scrollIntoView({ block: "nearest" });
};
next.onclick = () => {
  location.hash = address("decision", ...idParts(...(laterMark() ?? nextMark(list))));
};
const [audited, carried] = run.audited ?? [];
const omissions = [...run.omissions, ...(audited < carried ? [`how each move was decided for ${number(audited)} of ${counted(carried, "round")}`] : [])];
if (omissions.length) {
  fill(document.getElementById("omissions"),
    `Every figure counts all games, but to stay small this page carries only ${omissions.join(", and ")}. `,
    viewer.dataset.command && [element("code", {}, "pdflow audit"), " opens any decision."]);
}
addEventListener("hashchange", route);
route();
