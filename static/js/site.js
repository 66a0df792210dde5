// Conveniences only. Every page works without them.

// A control with `data-key` is pressed by that key.
document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, select, textarea");
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`)?.click();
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
