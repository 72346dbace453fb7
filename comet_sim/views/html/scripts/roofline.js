// The roofline chart: a slope and a point for each memory level, and a ring for each workload.

const ROOF_COLOURS = ["#3b76b7", "#f0952e", "#4aa564", "#9569b8", "#35b3c1", "#d979b0", "#a6733f"];

function drawRoofline({ peak_macs_per_cycle: peak, macs_per_cycle: achieved, roofs, points }) {
  const box = d3.select("#roofline").text("");
  const width = Math.min(box.node().clientWidth, 760);
  const [height, left, bottom] = [Math.min(380, width), 56, 42];
  const short = d3.format(".3~s");
  const number = (value) => (value < 1000 ? d3.format(".3~r")(value) : short(value));
  const around = (values) => [Math.min(...values) / 3, Math.max(...values) * 3];
  const across = [...roofs.flatMap(([, , rate, at]) => [at, peak / rate]), ...points.map(([, at]) => at)];
  const x = d3.scaleLog(around(across), [left, width - 12]);
  const y = d3.scaleLog(around([peak, achieved, ...points.map(([, , rate]) => rate)]), [height - bottom, 6]);
  const svg = box.append("svg").attr("width", width).attr("height", height);
  const write = (text, x, y) => svg.append("text").attr("x", x).attr("y", y).text(text);
  svg.append("g").attr("transform", `translate(0,${height - bottom})`).call(d3.axisBottom(x).ticks(width / 90, number));
  svg.append("g").attr("transform", `translate(${left},0)`).call(d3.axisLeft(y).ticks(6, number));
  write("MACs a byte", (left + width) / 2, height - 6).attr("text-anchor", "middle");
  write("MACs a cycle", -(height - bottom) / 2, 12).attr("transform", "rotate(-90)").attr("text-anchor", "middle");
  write(`peak: ${number(peak)}`, width - 12, y(peak) - 6).attr("text-anchor", "end");
  const line = (from, to, colour) =>
    svg.append("polyline").attr("points", [from, to].map(([a, b]) => [x(a), y(b)])).attr("stroke", colour);
  const dot = (name, at, rate) => {
    const circle = svg.append("circle").attr("cx", x(at)).attr("cy", y(rate));
    circle.append("title").text(`${name}: ${number(at)} MACs a byte, ${number(rate)} a cycle`);
    return circle;
  };
  line([Math.min(...roofs.map(([, , rate]) => peak / rate)), peak], [x.domain()[1], peak], INK);
  const legend = box.append("div");
  roofs.forEach(([level, port, rate, at], index) => {
    const colour = ROOF_COLOURS[index % ROOF_COLOURS.length];
    const from = Math.max(x.domain()[0], y.domain()[0] / rate);
    line([from, from * rate], [peak / rate, peak], colour);
    // Each dot is smaller than the one before, which it may lie on.
    dot(`The run at ${level}`, at, achieved).attr("r", 9 - (5 * index) / roofs.length).attr("fill", colour);
    const allows = at * rate < peak ? `${percent((at * rate) / peak)} of the peak` : "the peak";
    const text = `${level} (${port}), ${number(rate)} bytes a cycle: ${number(at)} MACs a byte allow ${allows}`;
    legend.append("div").attr("class", "key").style("--colour", colour).text(text);
  });
  const taken = [];
  for (const [name, at, rate] of points) {
    dot(name, at, rate).attr("r", 4).attr("fill", "white").attr("stroke", ROOF_COLOURS[0]);
    const flipped = x(at) > 0.7 * width;
    const label = write(name, x(at) + (flipped ? -8 : 8), y(rate) + 4).attr("class", "faint");
    const a = label.attr("text-anchor", flipped ? "end" : "start").node().getBBox();
    const overlaps = (b) => a.x < b.x + b.width && b.x < a.x + a.width && Math.abs(a.y - b.y) < a.height;
    if (taken.some(overlaps)) label.remove();
    else taken.push(a);
  }
  const rings = points.length ? ` Rings are its parts, by their bytes at ${roofs[0][0]}.` : "";
  legend.append("p").attr("class", "faint").text(`Dots are the whole run, at ${percent(achieved / peak)} of the peak.${rings}`);
}
