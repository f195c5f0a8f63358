// The viewer: a list of games beside a decision. Its state is the address: #decision/ID,
// #games/CONDITION/PLAYER/OPPONENT or #moves/CONDITION/PLAYER/FIGURE, which for a change ends in the other condition.

const [viewer, heading, tools, gamesPane, decisionPane] =
  ["viewer", "viewer-title", "tools", "games", "decision"].map((id) => document.getElementById(id));
const [only, next] = ["only", "next"].map((id) => document.getElementById(id));
const lists = new Map(); // by address, so that a list is found as it was left
let list = null;

const fill = (pane, ...children) => pane.replaceChildren(...children.flat().filter(Boolean));
const moveLinks = () => [...gamesPane.querySelectorAll(".move")];
const linkTo = ([side, i]) => moveLinks().find(({ move }) => move[0].game === side.game && place(...move) === place(side, i));

function partsOf(hash) {
  try {
    return hash.slice(1).split("/").map(decodeURIComponent);
  } catch {
    return []; // a mangled address shows the report
  }
}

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
  tools.hidden = !marked.length;
  only.checked = list.only;
  if (!pages.length) return fill(gamesPane, note("This page does not carry these games."));
  const turn = (id, text, to) => pages[to] && button(id, text, () => {
    Object.assign(list, { page: to, at: null, scroll: 0 });
    draw();
    stop().focus();
  });
  fill(gamesPane, preface(list), turn("earlier", "Earlier", page - 1), pages[page].map((strip) => drawStrip(strip, list)),
    pages.length > 1 && element("p", { class: "note" }, turn("later", "Later", page + 1), ` Page ${number(page + 1)} of ${number(pages.length)}`));
  gamesPane.scrollTop = list.scroll ?? 0;
  setStop((list.at && linkTo(list.at)) ?? moveLinks()[list.games[0][0].seat - 1]);
}

// The list is one stop of the Tab key.
const stop = () => gamesPane.querySelector(".move[tabindex='0']");
function setStop(link) {
  stop()?.setAttribute("tabindex", -1);
  link.tabIndex = 0;
}

function choose(link) {
  gamesPane.querySelector("[aria-current]")?.removeAttribute("aria-current");
  link?.setAttribute("aria-current", "true");
  if (link) setStop(link);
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

async function showDecision(parts) {
  const [hash, move] = [location.hash, find(parts)];
  if (!move?.[0].own[move[1]]) {
    list = null;
    heading.textContent = "No such decision here";
    tools.hidden = true;
    fill(gamesPane, elsewhere("that decision", parts.join("/")));
    return fill(decisionPane);
  }
  // It opens beside the list that it was chosen from, or else beside its pair's games.
  const [{ pair, game, seat }, earlier] = [move[0], list];
  const counts = game.seats[seat - 1] ? seat : 3 - seat;
  const pairs = address("games", pair.condition, pair.players[counts - 1], pair.players[2 - counts]);
  list = listAt([history.state, earlier?.hash, pairs].find((hash) => hash && holding(listAt(hash).strips, move) >= 0));
  history.replaceState(list.hash, "");
  const isDrawn = list === earlier && linkTo(move);
  turnTo(list, move);
  if (!isDrawn) draw();
  choose(linkTo(move));
  const shown = (await audit(...move)) ?? outline(...move);
  if (location.hash !== hash) return; // another move was chosen meanwhile
  fill(decisionPane, button("back", "Back to the move (Esc)", () => stop().focus()), describe(shown, pair));
  decisionPane.scrollTop = 0;
  stop()?.scrollIntoView({ block: "nearest" }); // on a narrow screen, the decision has just taken the list's room
  if (document.activeElement !== next) decisionPane.focus();
}

function route() {
  const [view, ...rest] = partsOf(location.hash);
  if (!["games", "moves", "decision"].includes(view) || !rest.length) return close();
  if (!viewer.open) viewer.showModal();
  return view === "decision" ? showDecision(rest) : showList(location.hash);
}

function close() {
  list = null;
  viewer.close();
}

function leave() {
  if (location.hash) history.pushState(null, "", location.href.split("#")[0]);
  close();
}

// Left and right follow a seat through the rounds. Up and down go to the other seat, and on to the next game.
function neighbour(from, key) {
  const strip = from.closest(".played");
  const links = (game) => (game?.matches(".played") ? [...game.querySelectorAll(".move")] : []);
  const [own, before, after] = [strip, strip.previousElementSibling, strip.nextElementSibling].map(links);
  const index = own.indexOf(from);
  const seat = index % 2;
  return {
    ArrowLeft: own[index - 2] ?? before.at(seat - 2), ArrowRight: own[index + 2] ?? after[seat],
    ArrowUp: seat ? own[index - 1] : before[index + 1] ?? before.at(-1),
    ArrowDown: seat ? after[index - 1] ?? after.at(-2) : own[index + 1],
    Home: own[seat], End: own.at(seat - 2),
  }[key];
}

gamesPane.onkeydown = (event) => {
  const to = event.target.move && !event.altKey && neighbour(event.target, event.key);
  if (!to) return;
  event.preventDefault();
  to.focus();
};
gamesPane.addEventListener("focusin", ({ target }) => {
  if (!target.move) return;
  list.at = target.move;
  setStop(target);
});
// Choosing the open move again changes no address.
gamesPane.onclick = ({ target }) => void (target.getAttribute("aria-current") && decisionPane.focus());
gamesPane.onscroll = () => void (list && (list.scroll = gamesPane.scrollTop));
decisionPane.onkeydown = (event) => {
  if (event.key !== "Escape" || !stop()) return;
  event.preventDefault();
  stop().focus();
};
only.onchange = () => {
  Object.assign(list, { only: only.checked, page: 0, scroll: 0 });
  if (list.at && (!list.only || holding(list.marked, list.at) >= 0)) turnTo(list, list.at);
  draw();
  choose(moveLinks().find((link) => link.hash === location.hash));
  stop().scrollIntoView({ block: "nearest" });
};
next.onclick = () => {
  const isOpen = list.at && linkTo(list.at)?.hasAttribute("aria-current");
  location.hash = address("decision", ...idParts(...nextMark(list, list.at, isOpen ? 1 : 0)));
};
document.getElementById("close").onclick = viewer.oncancel = leave;
// A selection that is dragged past the edge also ends in a click on the backdrop.
viewer.onpointerdown = (down) => {
  viewer.onpointerup = (up) => {
    viewer.onclick = down.target === viewer && up.target === viewer ? leave : null;
  };
};
const [audited, carried] = run.audited ?? [];
const omissions = [...run.omissions, ...(audited < carried ? [`how each move was decided for ${number(audited)} of ${counted(carried, "round")}`] : [])];
if (omissions.length) {
  fill(document.getElementById("omissions"),
    `Every figure counts all games, but to stay small this page carries only ${omissions.join(", and ")}. `,
    run.strategies && [element("code", {}, "pdflow audit"), " opens any decision."]);
}
addEventListener("hashchange", route);
route();
