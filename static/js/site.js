// Conveniences only. Every page works without them.

// A control with `data-key` is pressed by that key, or gets the focus if it is a field.
document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, select, textarea");
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input, textarea")) control.focus();
  else control.click();
});

// Ctrl or Cmd with Enter presses the button of a form that has `data-submits`.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.querySelector("[data-submits]")?.click();
});

// The arrow keys step through what a search has found, and Escape leaves it.
document.querySelector(".finder")?.addEventListener("keydown", (event) => {
  if (event.key === "Escape") event.target.blur();
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const stops = [...event.currentTarget.querySelectorAll("input, a")];
  stops.at((stops.indexOf(event.target) + step) % stops.length).focus();
});

// The second half of a double click would land on the next pair, unseen.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest(".ballot")) event.preventDefault();
});

// A checkbox with `data-tick-all` ticks the others in its table.
htmx.onLoad((content) => {
  for (const master of content.querySelectorAll("[data-tick-all]")) {
    master.hidden = false;
    master.addEventListener("change", () => {
      for (const box of master.closest("table").querySelectorAll("input:enabled")) box.checked = master.checked;
    });
  }
});

// Times are shown in the reader's own zone, which the tooltip names.
const clock = { day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit" };
htmx.onLoad((content) => {
  for (const time of content.querySelectorAll("time[datetime*='T']")) {
    const moment = new Date(time.dateTime);
    time.textContent = moment.toLocaleString("en-GB", clock);
    time.title = moment.toLocaleString("en-GB", { ...clock, timeZoneName: "long" });
  }
});

// A menu closes on Escape, or on a click elsewhere.
function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(except);
}
document.addEventListener("click", (event) => closeMenus(event.target));
document.addEventListener("keydown", (event) => event.key === "Escape" && closeMenus(null));

// A page restored by Back could show a vote as it was before it was cast.
window.addEventListener("pageshow", (event) => event.persisted && location.reload());

// Once the session has ended, a request for a fragment is sent to the sign-in page, which needs the whole window.
document.addEventListener("htmx:beforeSwap", (event) => {
  const { xhr, pathInfo } = event.detail;
  if (new URL(xhr.responseURL).pathname !== new URL(pathInfo.requestPath, location).pathname) {
    event.preventDefault();
    location.reload();
  }
});
