// Keys for Compare, Decide and proposed cases. Conveniences only: every page works without them.

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input:not([type=checkbox], [type=radio]), select, textarea")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  // A control with `data-focus` gets the focus from that key, and is not pressed: one stray key must not publish.
  const key = event.key.toLowerCase();
  // A control with `data-mark` is pressed in the row that has the focus, which then moves on.
  const mark = event.target.closest("[data-row]")?.querySelector(`[data-mark="${CSS.escape(key)}"]`);
  if (mark && !event.repeat) {
    mark.click();
    (neighbour(1) ?? document.querySelector('[data-focus="s"]')).focus();
    return;
  }
  const target = document.querySelector(`[data-focus="${CSS.escape(key)}"]`) ?? neighbour({ j: 1, k: -1 }[key]);
  if (target) {
    event.preventDefault();
    target.focus();
  }
});

function neighbour(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  return step && rows[Math.max(rows.indexOf(document.activeElement.closest("[data-row]")) + step, 0)];
}

// The second half of a double click on Approve would land on Publish.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest(".decision button")) event.preventDefault();
});

window.addEventListener("load", () => document.querySelector("#new-comment textarea")?.focus());
