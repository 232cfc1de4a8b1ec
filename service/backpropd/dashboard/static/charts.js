// Uses Plotly to draw each element that has a `data-chart`. Only pages with a chart load this file and Plotly.

const dark = matchMedia("(prefers-color-scheme: dark)");
const drawn = new WeakMap();
let plotly;

export async function draw() {
  await (plotly ??= new Promise((onload) => {
    const script = Object.assign(document.createElement("script"), { src: document.body.dataset.plotly, onload });
    document.head.append(script);
  }));
  for (const element of document.querySelectorAll("[data-chart]")) {
    const key = [dark.matches, element.clientWidth, element.dataset.chart].join();
    if (drawn.get(element) === key) continue;
    drawn.set(element, key);
    const chart = JSON.parse(element.dataset.chart);
    const [traces, layout] = { curves, scatter, backtest, series, calibration, weekly }[chart.kind](chart);
    const size = { width: element.clientWidth, height: element.clientHeight };
    Plotly.react(element, traces, { ...frame(), ...size, ...layout }, { displayModeBar: false });
  }
}

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

const frame = () => ({
  margin: { l: 8, r: 12, t: 22, b: 8 },
  font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
  hoverlabel: { bgcolor: colour("card"), bordercolor: colour("edge"), font: { color: colour("ink") } },
  paper_bgcolor: colour("card"),
  plot_bgcolor: colour("card"),
  showlegend: false,
  dragmode: false,
});

const axis = (title, more) => ({
  title: { text: title, font: { size: 12 }, standoff: 8 },
  gridcolor: colour("line"),
  ticklabelstandoff: 6,
  zeroline: false,
  automargin: true,
  fixedrange: true,
  nticks: 7,
  ...more,
});

function curves({ lines, marks, scale }) {
  const last = Math.max(...lines.map((line) => line.x.at(-1)));
  const traces = lines.map(({ name, x, y, ...line }) => ({
    name,
    x,
    y,
    mode: x.length > 12 ? "lines" : "lines+markers",
    line: { color: colour(`series${line.colour}`), width: x.length > 300 ? 1.25 : 2 },
    hovertemplate: "%{y:.4~g}",
  }));
  const markColour = (mark) => colour(mark.label === "best" ? "ink" : "muted");
  const layout = {
    hovermode: "x unified",
    xaxis: axis("epoch", { showgrid: false, tickformat: ",d", spikethickness: -2, spikecolor: colour("edge") }),
    yaxis: axis("", { type: scale === "log" ? "log" : "linear", tickformat: ",~g" }),
    shapes: marks.map((mark) => ({
      ...{ type: "line", x0: mark.x, x1: mark.x, yref: "paper", y0: 0, y1: 1 },
      line: { color: markColour(mark), width: 1, dash: mark.label === "best" ? "dot" : "dash" },
    })),
    // "best" and "resumed" labels sit at different heights, so that they never overlap.
    annotations: marks.map((mark) => ({
      ...{ text: mark.label, x: mark.x, yref: "paper", y: 1, showarrow: false, font: { color: markColour(mark) } },
      yanchor: mark.label === "best" ? "bottom" : "top",
      xanchor: mark.x > 0.8 * last ? "right" : "left",
    })),
  };
  if (last < 8) layout.xaxis.dtick = 1;
  const values = lines.flatMap((line) => line.y);
  const decades = Math.log10(Math.max(...values) / Math.min(...values));
  const powers = { dtick: Math.ceil(decades / 7), tickformat: "", exponentformat: "power" };
  if (scale === "log") Object.assign(layout.yaxis, decades < 2.5 ? { dtick: "D2" } : powers);
  return [traces, layout];
}

function scatter({ actual, predicted }) {
  const ends = [Math.min, Math.max].map((end) => end(...actual, ...predicted));
  const points = {
    x: actual,
    y: predicted,
    mode: "markers",
    marker: { color: colour("series0"), size: 6, opacity: 0.6 },
    hovertemplate: "actual %{x:,.5~g}<br>predicted %{y:,.5~g}<extra></extra>",
  };
  const exact = { x: ends, y: ends, mode: "lines", hoverinfo: "skip", line: { color: colour("muted"), width: 1 } };
  return [[exact, points], { xaxis: axis("actual"), yaxis: axis("predicted") }];
}

function calibration({ actual, predicted }) {
  const [[exact, points]] = scatter({ actual, predicted });
  const hovertemplate = "predicted %{x:.1%}<br>observed %{y:.1%}<extra></extra>";
  const line = { ...points, x: predicted, y: actual, mode: "lines+markers", hovertemplate };
  const percent = { tickformat: ".2~%" };
  return [[exact, line], { xaxis: axis("predicted", percent), yaxis: axis("observed", percent) }];
}

function timeAxes(dated) {
  const scale = dated ? { type: "date" } : { tickformat: "~g" };
  return { hovermode: "x unified", xaxis: axis("", { ...scale, showgrid: false }), yaxis: axis("") };
}

function backtest({ dated, times, actual, predicted }) {
  const line = (name, y, series) => ({
    ...{ name, x: times, y, mode: times.length > 12 ? "lines" : "lines+markers", hovertemplate: "%{y:,.5~g}" },
    line: { color: colour(series), width: 1.5 },
  });
  return [[line("actual", actual, "series7"), line("forecast", predicted, "series0")], timeAxes(dated)];
}

function series({ dated, times, origins, ...lines }) {
  const line = (name, tint, more) => ({
    ...{ name, x: times, y: lines[name], mode: "lines", hovertemplate: "%{y:,.5~g}", ...more },
    line: { color: colour(tint), width: 1.5, ...more?.line },
  });
  const edge = { line: { width: 0 } };
  const dotted = { mode: "lines+markers", marker: { size: 3 } }; // a horizon of one period makes no line
  const traces = [
    line("lower", "series2", edge),
    line("upper", "series2", { ...edge, fill: "tonexty", fillcolor: `${colour("series2")}33` }),
    line("actual", "series7"),
    line("baseline", "series1", { ...dotted, line: { width: 1 } }),
    line("backtest", "series0", dotted),
    line("forecast", "series2", dotted),
  ];
  const shapes = origins.map((x) => ({
    ...{ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1 },
    line: { color: colour("muted"), width: 1, dash: "dot" },
  }));
  return [traces, { ...timeAxes(dated), shapes }];
}

function weekly({ lines, title }) {
  const halfWeek = 3.5 * 86_400_000;
  const traces = lines.flatMap(({ name, x, y, margin, reported, ...line }) => {
    const color = colour(`series${line.colour}`);
    const bars = { array: margin, color, thickness: 1, width: 3 };
    const live = { name, x, y, mode: "lines+markers", line: { color }, error_y: bars, hovertemplate: "%{y:,.4~g}" };
    const ends = [x[0] - halfWeek, x.at(-1) + halfWeek];
    const dashed = { color, width: 1, dash: "dash" };
    return [live, { x: ends, y: [reported, reported], mode: "lines", hoverinfo: "skip", line: dashed }];
  });
  const weeks = [...new Set(lines.flatMap((line) => line.x))].sort((a, b) => a - b);
  const tickvals = weeks.filter((_, index) => index % Math.ceil(weeks.length / 6) === 0);
  const xaxis = axis("week of", { type: "date", showgrid: false, tickvals, tickformat: "%-d %b" });
  return [traces, { hovermode: "x unified", xaxis, yaxis: axis(title) }];
}

dark.addEventListener("change", draw);
addEventListener("resize", draw);
