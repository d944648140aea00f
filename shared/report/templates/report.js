"use strict";
const table = document.getElementById("cases");
if (table) {
  const body = table.tBodies[0];
  const headings = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator(undefined, { numeric: true });
  const keyOf = (cell) => ("number" in cell.dataset ? Number(cell.dataset.number) : cell.textContent);
  const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));

  for (const heading of headings) {
    heading.addEventListener("click", () => {
      const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
      const keyed = [...body.rows].map((row) => [keyOf(row.cells[heading.cellIndex]), row]);
      // Empty cells stay last either way: a failed case has no probability, not a low one.
      keyed.sort(([a], [b]) => (a === "") - (b === "") || direction * compare(a, b));
      body.replaceChildren();
      for (const [, row] of keyed) body.append(row);
    });
  }

  document.getElementById("find").addEventListener("input", (event) => {
    const wanted = event.target.value.trim().toLowerCase();
    for (const row of [...body.rows]) {
      row.hidden = ![...row.cells].some((cell) => cell.textContent.toLowerCase().includes(wanted));
    }
  });
}
