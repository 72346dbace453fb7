// The chosen task: its facts, the traffic that slowed it, and both routes on the topology.

const MOST_CULPRITS = 8;
const MOST_NETWORKS = 8;

function showChoice(run, choice, timeline) {
  d3.select("#choice").property("hidden", !choice);
  if (!choice) return;
  const { row, lane } = choice;
  const task = run.rows.task[row];
  const chips = run.chipOffset(row, lane);
  const route = new Set(run.route(task, chips));
  const ports = [...route].map((place) => run.resource(place)).filter((one) => one.kind === "port");
  // Ports whose names differ only in their numbers are counted, not listed.
  const kinds = [...d3.group(ports, (port) => port.name.replace(/\d+/g, "")).values()];
  const listed = kinds.map(([one, ...more]) => one.name + (more.length ? ` and ${count(more.length)} more` : ""));
  const facts = d3.select("#facts");
  showFacts(facts, run.name(row), [
    ...taskFacts(run, choice),
    ["Ports", listed.join("; ")],
  ]);
  facts.append("button").text("Zoom to it").on("click", () => timeline.zoomTo(row));
  const cause = run.cause(row);
  if (cause >= 0 && run.lanesOf(cause).length) {
    facts.append("button").text("What it waited for").on("click", () => {
      timeline.choose({ row: cause, lane: nearestLane(run, cause, lane) });
      timeline.zoomTo(cause);
    });
  }
  showCulprits(run, choice);
  const others = new Set([...choice.inTheWay.keys()].map((other) => run.rows.task[other]));
  const slowedAt = run.rows.metAt[row] >= 0 ? run.rows.metAt[row] : run.rows.limit[row];
  showRoutes(run, run.lanes.position[lane], run.tasks.members[task], {
    route,
    other: new Set([...others].flatMap((other) => run.route(other, chips))),
    limit: new Set(slowedAt < 0 ? [] : [run.shifted(slowedAt, chips)]),
  });
  const panel = d3.select("#choice").node();
  if (panel.getBoundingClientRect().top > innerHeight - 80) panel.scrollIntoView({ block: "nearest" });
}

/** Of a row's lanes, the one that has most of its chip, cluster and core in common with `lane`. */
function nearestLane(run, row, lane) {
  const { position } = run.lanes;
  const shared = (other) => [...position[other], -1].findIndex((index, at) => index !== position[lane][at]);
  return run.lanesOf(row).reduce((best, other) => (shared(other) > shared(best) ? other : best));
}

function showCulprits(run, { inTheWay }) {
  const bytes = (entries) => d3.sum(entries, ([, amount]) => amount);
  const byName = [...d3.rollup(inTheWay, bytes, ([row]) => run.name(row))].sort((a, b) => b[1] - a[1]);
  const rest = byName.splice(MOST_CULPRITS);
  if (rest.length) byName.push([plural(rest.length, "other"), bytes(rest)]);
  const list = d3.select("#culprits").property("hidden", !byName.length);
  const shares = byName.map(([name, amount]) => [percent(amount / bytes(byName)), name]);
  showFacts(list, "Traffic in its way, by share of the bytes", shares);
}

/** Draws the networks that a route crosses. `marks` has a set of links for each class of arrow. */
function showRoutes(run, position, members, marks) {
  const has = (network, links) =>
    d3.range(run.shapes[network.family].links).some((link) => links.has(network.firstLink + link));
  let networks = run.networks.filter((network) => has(network, marks.route));
  // A class's route is that of all its members, so only this member's networks are of interest.
  const own = (network) => network.position.every((index, at) => index === position[at]);
  if (members > 1 && networks.some(own)) networks = networks.filter(own);
  networks.sort((a, b) => has(b, marks.limit) - has(a, marks.limit));
  const hidden = networks.splice(MOST_NETWORKS).length;
  d3.select("#route").property("hidden", !networks.length);
  d3.select("#route-note").text(
    (members > 1 ? "The route is that of all members of its class. " : "") +
      (hidden ? `It crosses ${plural(hidden, "more network")}.` : ""),
  );
  const box = d3.select("#networks").text("");
  for (const network of networks) drawNetwork(box.append("figure"), run, network, marks);
}

function drawNetwork(figure, run, network, marks) {
  const shape = run.shapes[network.family];
  const [width, height] = shape.size;
  const pitch = Math.min(70, 760 / width, Math.max(340 / height, 18));
  figure.append("figcaption").text(network.name);
  const svg = figure.append("svg").attr("viewBox", [0, 0, width, height]).attr("width", width * pitch);
  for (const ends of shape.bars) svg.append("polyline").attr("points", ends);
  shape.arrows.forEach((corners, at) => {
    const link = network.firstLink + shape.link[at];
    const classes = Object.keys(marks).filter((name) => marks[name].has(link));
    const arrow = svg.append("polygon").attr("points", corners).attr("class", classes.join(" "));
    if (classes.length) arrow.append("title").text(run.resource(link).name);
  });
  shape.routers.forEach(([x, y], router) => {
    const name = shape.names[router];
    const node = svg.append("g").attr("transform", `translate(${x},${y})`);
    node.classed("port", network.ports.includes(router)).append("title").text(name);
    node.append("circle").attr("r", run.routerRadius * 1.15);
    if (pitch >= 26 && name.length <= 3) node.append("text").attr("transform", "scale(0.02)").text(name);
  });
}
