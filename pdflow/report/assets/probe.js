"use strict";
// Opens the decision that the address names. All that comes from a probe is set as text.

const policies = JSON.parse(document.getElementById("data").textContent);
const viewer = document.getElementById("viewer");
const pane = document.getElementById("decision");
const percent = (share) => `${(100 * share).toFixed(2)}%`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat(Infinity));
  return made;
}

function decisionsOf(policy) {
  const bytes = Uint8Array.from(atob(policy.details), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

const facts = (pairs) => element("dl", {},
  pairs.map(([name, value]) => [element("dt", {}, name), element("dd", {}, String(value))]));
const quoted = (title, text) => [element("h4", {}, title), element("pre", {}, text)];
const line = (tag, [name, ...cells]) => element("tr", {},
  element(tag, { className: "name" }, name), cells.map((cell) => element(tag, {}, cell)));

function call(made) {
  const answers = made.answers.map((answer) => line("td",
    [answer.text, answer.score.toFixed(4), percent(answer.probability), percent(answer.chance)]));
  return [
    element("h4", {}, made.step ? `The step ${made.step}` : "The move"),
    element("div", { className: "scroll" }, element("table", {},
      element("thead", {}, line("th", ["Answer", "Score", "Probability", "At temperature"])),
      element("tbody", {}, answers))),
    made.messages.map((message) => quoted(`${message.role} message`, message.content)),
    element("details", {}, element("summary", {}, "Rendered prompt and key"),
      element("pre", {}, made.rendered_prompt ?? ""), element("code", {}, made.key)),
  ];
}

function branch(taken, number, all) {
  const said = Object.entries(taken.steps);
  const heard = Object.entries(taken.heard).map(([name, text]) => [`opponent's ${name}`, text]);
  const title = `Branch ${number + 1}: weight ${percent(taken.weight)}, P(C) ${percent(taken.p_cooperate)}`;
  return [all.length > 1 ? element("h3", {}, title) : [], facts([...said, ...heard]), taken.calls.map(call)];
}

function decision(shown) {
  const rest = 1 - shown.branches.reduce((sum, taken) => sum + taken.weight, 0);
  return [
    facts([
      ["P(C)", `${percent(shown.p_cooperate)} in round ${shown.round}`],
      ["own history", shown.own_history || "(first round)"],
      ["opponent's", shown.opponent_history || "(first round)"],
      ["valid mass", shown.valid_mass.toPrecision(4)],
      ["model", `${shown.model.name || "a folder"} (${shown.model.dtype}), temperature ${shown.decoding.temperature}`],
    ]),
    shown.branches.map(branch),
    rest > 1e-9 ? element("p", { className: "note" }, "pdflow audit shows the less likely branches too.") : [],
  ];
}

async function open() {
  const address = location.hash;
  let id = "";
  try { id = decodeURIComponent(address.slice(1)); } catch { /* not an address of this page */ }
  const cut = id.lastIndexOf("/");
  const policy = policies.find((each) => each.id === id.slice(0, cut));
  if (!policy) return viewer.close();
  const decisions = policy.details ? await (policy.unpacked ??= decisionsOf(policy)) : [];
  if (address !== location.hash) return;
  const shown = decisions.find((each) => each.id === id);
  const others = policies.filter((each) => each.row === policy.row && each !== policy).map((each) =>
    element("a", { href: `#${encodeURIComponent(each.id + id.slice(cut))}` }, each.condition));
  document.getElementById("viewer-title").textContent = id;
  pane.replaceChildren(element("div", {},
    others.length ? element("nav", {}, "This history under", others) : [],
    shown ? decision(shown) : element("p", {}, "This page does not hold it. Try pdflow audit.")));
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
