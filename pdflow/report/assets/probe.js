// Opens the probe's decision that the address names.

const policies = JSON.parse(document.getElementById("data").textContent);
const viewer = document.getElementById("viewer");
const pane = document.getElementById("decision");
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
      Model: `${modelName(shown.model)}, temperature ${shown.decoding.temperature}`,
    }),
    ...shown.branches.flatMap(branch),
    rest > 1e-9 && note("pdflow audit shows the less likely branches too."),
  ];
}

async function open() {
  const hash = location.hash;
  let id = "";
  try { id = decodeURIComponent(hash.slice(1)); } catch { /* not an address of this page */ }
  const cut = id.lastIndexOf("/");
  const policy = policies.find((each) => each.id === id.slice(0, cut));
  if (!policy) return viewer.close();
  const decisions = policy.details ? await (policy.unpacked ??= unpack(policy.details)) : [];
  if (hash !== location.hash) return;
  const shown = decisions.find((each) => each.id === id);
  const others = policies.filter((each) => each.row === policy.row && each !== policy).map((each) =>
    element("a", { href: address(each.id + id.slice(cut)) }, each.condition));
  document.getElementById("viewer-title").textContent = visible(id);
  pane.replaceChildren(element("div", {},
    others.length > 0 && element("nav", {}, "This history under", others),
    shown ? decision(shown) : note("This page does not hold it. Try pdflow audit.")));
  if (!viewer.open) viewer.showModal();
  pane.scrollTop = 0;
  pane.focus();
}

addEventListener("hashchange", open);
document.getElementById("close").addEventListener("click", () => viewer.close());
// Without its address, the same cell can be opened again.
viewer.addEventListener("close", () => {
  if (location.hash.includes("%2F") || location.hash.includes("/")) history.replaceState(null, "", location.href.split("#")[0]);
});
open();
