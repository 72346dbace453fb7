// What the page says of tasks and spans. Names come from users' files, so they are only ever set
// as text.

const count = d3.format(",");
const decimal = d3.format(",.2~f");
const plural = (amount, noun) => `${decimal(amount)} ${noun}${amount === 1 ? "" : "s"}`;
const percent = (share) => (share < 0.001 ? "<0.1%" : d3.format(share < 0.1 ? ".1%" : ".0%")(share));
const repeated = (times) => (times === 1 ? "repeated once" : `repeated ${count(times)} times`);

/** Fills an element with a heading, and a list of the [term, text] pairs that have a text. */
function showFacts(element, heading, facts) {
  element.text("").append("strong").text(heading);
  const list = element.append("dl");
  for (const [term, text] of facts.filter(([, text]) => text)) {
    list.append("dt").text(term);
    list.append("dd").text(text);
  }
}

function taskFacts(run, { row, lane }) {
  const { rows, tasks } = run;
  const task = rows.task[row];
  const cycles = (ticks) => plural(ticks / run.ticksPerCycle, "cycle");
  const cycle = (ticks) => decimal(ticks / run.ticksPerCycle);
  const chips = run.chipOffset(row, lane);
  const at = (place) => (place < 0 ? "" : ` at ${run.resource(run.shifted(place, chips)).name}`);
  const members = tasks.members[task];
  const ownLanes = rows.length[row] - tasks.alone[task] - rows.contention[row];
  const slowed = tasks.kind[task] !== "delay" && ownLanes > run.ticksPerCycle / 100;
  return [
    ["Where", members > 1 ? run.lanes.name[lane] : tasks.where[task] || run.lanes.name[lane]],
    ["Class", members > 1 && `one of ${count(members)} simulated as one; the first is ${tasks.where[task] || "here"}`],
    ["Tensor", tasks.tensor[task]],
    ["Bytes", tasks.bytes[task] && decimal(tasks.bytes[task])],
    ["MACs", tasks.macs[task] && count(tasks.macs[task])],
    ["Took", `${cycles(rows.length[row])}, from ${cycle(rows.start[row])} to ${cycle(rows.end[row])}`],
    ["Alone", cycles(tasks.alone[task])],
    ["Arithmetic", tasks.kind[task] === "compute" && cycles(run.needed(row))],
    ["Own lanes", slowed && `added ${cycles(ownLanes)}${at(rows.limit[row])}`],
    ["Other traffic", rows.contention[row] && `added ${cycles(rows.contention[row])}${at(rows.metAt[row])}`],
    ["Flight", tasks.flight[task] && `${cycles(tasks.flight[task])} more`],
    ["Waited for", waitedFor(run, row, cycles)],
    ["Stands for", rows.weight[row] > 1 && `${count(rows.weight[row])} tasks, with those in skipped spans`],
    ["Critical path", rows.onPath[row] && "yes"],
  ];
}

function waitedFor(run, row, cycles) {
  const { rows, tasks } = run;
  const cause = run.cause(row);
  const found = [];
  if (rows.waited[row] > 0) found.push(`${run.reasons[rows.reason[row]]}, ${cycles(rows.waited[row])}`);
  if (cause >= 0) {
    const task = rows.task[cause];
    const place = tasks.members[task] > 1 ? `a class of ${count(tasks.members[task])}` : tasks.where[task];
    const name = task === rows.task[row] ? "the one before it" : run.name(cause);
    found.push(place ? `${name} (${place})` : name);
  }
  return found.join(": ") || (rows.start[row] ? "its start time" : "nothing");
}

function spanFacts(run, span) {
  const cycle = (ticks) => decimal(ticks / run.ticksPerCycle);
  return [
    ["Loop", span.loop],
    ["Cycles", `${cycle(span.start)} to ${cycle(span.end)}`],
    ["Period", `${cycle((span.end - span.start) / span.times)} cycles, as simulated before it`],
    ["To see it", "comet-sim view with --start and --end writes its tasks out"],
  ];
}
