// Opens the probe's decision that the address names.

const policies = JSON.parse(document.getElementById("data").textContent);
const percent = (share) => `${(100 * share).toFixed(2)}%`;

const call = (made) => element("section", { class: "call" },
  element("h3", {}, made.step ? `Step ${made.step}` : "The move"),
  exchange({ ...made, attempts: [{ answers: made.answers, key: made.key, omitted: [] }] }));

function branch(taken, index, all) {
  const heard = Object.entries(taken.heard).map(([name, text]) => [`opponent's ${name}`, text]);
  const title = `Branch ${index + 1}: weight ${percent(taken.weight)}, P(C) ${percent(taken.p_cooperate)}`;
  return [
    all.length > 1 && element("h3", {}, title),
    facts({ ...taken.steps, ...Object.fromEntries(heard) }),
    ...taken.calls.map(call),
  ];
}

function decision(shown) {
  const rest = 1 - shown.branches.reduce((sum, taken) => sum + taken.weight, 0);
  return [
    facts({
      "P(C)": `${percent(shown.p_cooperate)} in round ${shown.round}`,
      "Own history": shown.own_history || "none yet", "Opponent's": shown.opponent_history || "none yet",
      "Valid mass": digits(shown.valid_mass),
    }),
    ...shown.branches.flatMap(branch),
    element("h3", {}, "Model"), facts(modelFacts(shown)),
    rest > 1e-9 ? elsewhere("the less likely branches", shown.id) : command(shown.id),
  ].flat();
}

async function open() {
  const hash = location.hash;
  const id = partsOf(hash).join("/");
  const cut = id.lastIndexOf("/");
  const policy = policies.find((each) => each.id === id.slice(0, cut));
  if (!policy) return viewer.close();
  const decisions = policy.details ? await (policy.unpacked ??= unpack(policy.details)) : [];
  if (hash !== location.hash) return;
  const shown = decisions.find((each) => each.id === id);
  const others = policies.filter((each) => each.row === policy.row && each !== policy).map((each) =>
    element("a", { href: address(...(each.id + id.slice(cut)).split("/")) }, each.condition));
  heading.textContent = visible(id);
  fill(decisionPane, others.length > 0 && element("nav", {}, "This history under", others),
    shown ? decision(shown) : elsewhere("that decision", id));
  if (!viewer.open) viewer.showModal();
  decisionPane.scrollTop = 0;
  decisionPane.focus();
}

// A square is one stop of the Tab key.
for (const square of document.querySelectorAll(".policies svg")) {
  square.onkeydown = (event) => {
    const [cells, side] = [[...square.querySelectorAll("a")], square.viewBox.baseVal.width];
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -side, ArrowDown: side }[event.key];
    const to = !event.altKey && cells[cells.indexOf(event.target) + step];
    if (!to) return;
    event.preventDefault();
    for (const cell of cells) cell.tabIndex = cell === to ? 0 : -1;
    to.focus();
  };
}
// Firefox scrolls to a cell's rectangle, but not to the link around it.
addEventListener("focusin", ({ target }) => {
  if (target.matches?.(".policies a")) target.firstChild.scrollIntoView({ block: "nearest" });
});
addEventListener("hashchange", open);
open();
