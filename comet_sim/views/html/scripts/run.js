// The run that data.py describes, and the questions that the page asks of it.

/** Unpacks the data, which is JSON, gzipped, in base 64. */
async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

class Run {
  constructor(data) {
    Object.assign(this, data);
    const { rows, tasks, resources } = this;
    // From ticks to a place between 0 and 1 on the axis, on which long skipped spans are folded.
    this.place = d3.scaleLinear(this.axis.knots, this.axis.places).clamp(true);
    let end = 0;
    rows.end = rows.endStep.map((step) => (end += step));
    rows.start = rows.end.map((end, row) => end - rows.length[row]);
    rows.left = rows.start.map((ticks) => this.place(ticks));
    rows.right = rows.end.map((ticks) => this.place(ticks));
    this.rowsOfTask = tasks.label.map(() => []);
    rows.task.forEach((task, row) => this.rowsOfTask[task].push(row));
    this.tasksOfLaneSet = d3.group(d3.range(tasks.label.length), (task) => tasks.lanes[task]);
    this.resourceAt = new Map(resources.number.map((number, at) => [number, at]));
    for (const span of this.spans) {
      [span.left, span.right] = [this.place(span.start), this.place(span.end)];
    }
  }

  name(row) {
    return this.labels[this.tasks.label[this.rows.task[row]]][0];
  }

  /** The row whose end or arrival let this one start, or -1. Rows that take no time are passed. */
  cause(row) {
    const { causeBack, length, task } = this.rows;
    if (!causeBack[row]) return -1;
    do row -= causeBack[row];
    while (causeBack[row] && !length[row] && !this.tasks.flight[task[row]]);
    return row;
  }

  /** The ticks of a row that are drawn solid: arithmetic, or a transfer without other traffic. */
  needed(row) {
    const { rows, tasks } = this;
    const task = rows.task[row];
    if (tasks.kind[task] === "compute") return Math.min(tasks.active[task], rows.length[row]);
    return rows.length[row] - rows.contention[row];
  }

  /** For each task that lies in the lanes from `first` up to `last`, in how many of them. */
  tasksIn(first, last) {
    const found = new Map();
    this.laneSets.forEach((lanes, set) => {
      const count = d3.sum(lanes, (lane) => first <= lane && lane < last);
      if (count) for (const task of this.tasksOfLaneSet.get(set)) found.set(task, count);
    });
    return found;
  }

  lanesOf(row) {
    return this.laneSets[this.tasks.lanes[this.rows.task[row]]];
  }

  /** How many chips past the one that was simulated a row lies, as it is shown in `lane`. */
  chipOffset(row, lane) {
    if (this.tasks.chips[this.rows.task[row]] === 1) return 0;
    const chip = (lane) => this.lanes.position[lane][0] ?? 0;
    return chip(lane) - chip(this.lanesOf(row)[0]);
  }

  /** The same port or link, `chips` chips further on. */
  shifted(resource, chips) {
    return resource + chips * (this.resources.stride[this.resourceAt.get(resource)] ?? 0);
  }

  resource(number) {
    const at = this.resourceAt.get(number);
    return { name: this.resources.name[at], kind: this.resources.kind[at] };
  }

  /** The ports and links that a task crosses. A class has those of all its members on one chip. */
  route(task, chips) {
    const offset = this.tasks.chips[task] > 1 ? chips : 0;
    return this.routes[this.tasks.route[task]][0].map((place) => this.shifted(place, offset));
  }

  /** The rows of other names that crossed the place where a row was slowed, with their bytes then. */
  inTheWay(row) {
    const { rows, tasks } = this;
    const found = new Map();
    // Packets queue at a link for as long as they are in flight.
    const over = (row) => rows.end[row] + (this.packets ? tasks.flight[rows.task[row]] : 0);
    const bytesThere = this.routes.map(([places, bytes]) => bytes[places.indexOf(rows.metAt[row])]);
    rows.task.forEach((task, other) => {
      const bytes = bytesThere[tasks.route[task]];
      if (!bytes || tasks.label[task] === tasks.label[rows.task[row]]) return;
      const met = Math.min(over(row), over(other)) - Math.max(rows.start[row], rows.start[other]);
      if (met > 0) found.set(other, (bytes * met) / (over(other) - rows.start[other]));
    });
    return found;
  }
}
