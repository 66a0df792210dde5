// Draws each figure from the JSON before it, in the theme's colours. Without this, the tables remain.

const CONFIG = { displayModeBar: false, showSendToCloud: false, responsive: true };

// Plotly takes neither `var()` nor `light-dark()`, so the browser resolves them.
function colour(token, opacity = 1) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(--${token})`;
  const [red, green, blue] = getComputedStyle(probe).color.match(/[\d.]+/g);
  probe.remove();
  return `rgba(${red}, ${green}, ${blue}, ${opacity})`;
}

function painted(trace) {
  const color = colour(trace.meta);
  if (trace.type === "bar") {
    return { ...trace, marker: { color }, textposition: "outside", cliponaxis: false, constraintext: "none" };
  }
  if (trace.fill) return { ...trace, fillcolor: colour(trace.meta, 0.15) };
  const hasLine = !trace.mode.startsWith("markers") && trace.x.length > 1;
  return { ...trace, cliponaxis: false, line: { color }, marker: { color, size: hasLine ? 5 : 9 } };
}

function template(data) {
  // A label above a point at the top of the plot needs room under the legend.
  const hasLabels = data.some((trace) => trace.mode === "markers+text");
  const axis = {
    automargin: true, fixedrange: true, ticklabelstandoff: 6, gridcolor: colour("line"), zerolinecolor: colour("edge"),
  };
  const hoverlabel = { bgcolor: colour("raised"), bordercolor: colour("edge"), font: { color: colour("ink") }, align: "left" };
  return {
    layout: {
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
      paper_bgcolor: colour("page"),
      plot_bgcolor: colour("page"),
      margin: { t: 24, r: 40, b: 8, l: 8 },
      legend: { orientation: "h", x: 0, y: hasLabels ? 1.12 : 1, yanchor: "bottom" },
      xaxis: axis,
      yaxis: axis,
      hoverlabel,
      shapedefaults: { line: { color: colour("edge"), dash: "dot", width: 1 } },
      annotationdefaults: { yref: "paper", y: 1, yanchor: "bottom", showarrow: false, hoverlabel },
    },
  };
}

function drawFigures() {
  for (const element of document.querySelectorAll(".chart .figure")) {
    const { data, layout } = JSON.parse(element.previousElementSibling.textContent);
    Plotly.react(element, data.map(painted), { ...layout, template: template(data) }, CONFIG);
  }
}

drawFigures();
// A point opens what its row in the table opens.
for (const element of document.querySelectorAll(".chart .figure")) {
  element.on("plotly_click", ({ points: [point] }) => point.customdata && location.assign(point.customdata));
  element.on("plotly_hover", ({ points: [point] }) => element.classList.toggle("opens", Boolean(point.customdata)));
  element.on("plotly_unhover", () => element.classList.remove("opens"));
}
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawFigures);
