// Paper can neither scroll nor unfold: before printing, folds are opened and wide tables are cut into parts.

const [PAPER, LABELS] = [680, 480]; // in pixels: what A4 and Letter both hold, and the most for a row's names

// Copies of a table, each with the columns that name the rows and as many of the others as fit.
// Where the names alone would fill the paper, the copies are smaller.
function narrowed(table) {
  const labels = table.querySelectorAll("tbody tr:first-child th").length;
  table.classList.add("squeezed");
  const widths = [...table.rows[0].cells].map((cell) => cell.offsetWidth);
  table.classList.remove("squeezed");
  const [named, whole] = [labels, Infinity].map((end) => widths.slice(0, end).reduce((a, b) => a + b, 0));
  if (whole <= PAPER) return [];
  const zoom = Math.min(1, LABELS / named);
  const parts = [];
  let used = Infinity;
  for (let column = labels; column < widths.length; column++) {
    if (used + widths[column] > PAPER / zoom - named) [used, parts[parts.length]] = [0, []];
    parts.at(-1).push(column);
    used += widths[column];
  }
  return parts.map((columns) => {
    const copy = table.cloneNode(true);
    for (const row of copy.rows) row.replaceChildren(...[...row.cells].filter((_, i) => i < labels || columns.includes(i)));
    copy.classList.add("part");
    copy.style.zoom = zoom;
    return copy;
  });
}

addEventListener("beforeprint", () => {
  const folds = [...document.querySelectorAll("details:not([open], :has(#audit))")];
  for (const fold of folds) fold.open = true;
  const cut = [...document.querySelectorAll("main .scroll > table:only-child")].map((table) => [table, narrowed(table)]);
  for (const [table, parts] of cut) table.before(...parts);
  addEventListener("afterprint", () => {
    for (const fold of folds) fold.open = false;
    for (const part of cut.flatMap(([, parts]) => parts)) part.remove();
  }, { once: true });
});
