// The lines of the timeline. Each draws itself, and says what lies under a point.
//
// `x` maps a place on the axis to pixels, and `choice` is the chosen task with what is marked for it.

const INK = "#1c2430";
const FAINT = "#667085";
const RED = "#d63a3a";
const PALE = 0.38;
// How far from a task, in pixels, pointing still finds it.
const REACH = 4;

/** Hatches the skipped spans of a line. */
function drawSpans(pen, spans, x, width, height) {
  const tile = new OffscreenCanvas(8, 8).getContext("2d");
  tile.fillStyle = "#ffffffe0";
  tile.fillRect(0, 0, 8, 8);
  tile.strokeStyle = "#aab2bf";
  tile.stroke(new Path2D("M0 8L8 0"));
  pen.fillStyle = pen.createPattern(tile.canvas, "repeat");
  const covered = new Path2D();
  for (const span of spans) {
    const [left, right] = [Math.max(x(span.left), 0), Math.min(x(span.right), width)];
    if (left < right) covered.rect(left, 0, right - left, height);
  }
  pen.fill(covered);
}

/** The longest skipped span at a pixel. */
function spanAt(spans, x, pixel) {
  const there = spans.filter((span) => x(span.left) <= pixel && pixel < x(span.right));
  const span = there.sort((a, b) => b.end - b.start - (a.end - a.start))[0];
  return span && { span };
}

/** Fills between two pixels, which may lie far outside the canvas. Nothing is too thin to see. */
function bar(pen, left, right, top, height, width) {
  [left, right] = [Math.max(left, -2), Math.min(right, width + 2)];
  if (left <= right) pen.fillRect(left, top, Math.max(right - left, 0.6), height);
}

/** What the critical path was doing at each moment. */
class PathLine {
  constructor(run) {
    this.run = run;
    this.height = 18;
    this.spans = run.spans.filter((span) => span.onPath);
    this.stretches = run.path.map(([start, end, part]) => [run.place(start), run.place(end), part]);
  }

  draw(pen, x, width) {
    const layers = new Layers(width);
    for (const [left, right, part] of this.stretches) layers.add(part, x(left), x(right), 1);
    layers.draw(pen, this.run.parts, 1, this.height);
    drawSpans(pen, this.spans, x, width, this.height);
  }

  at(x, pixel) {
    const stretch = this.stretches.find(([left, right]) => x(left) <= pixel && pixel < x(right));
    return spanAt(this.spans, x, pixel) ?? (stretch && { part: this.run.parts[stretch[2]][0] });
  }
}

/** Sums, by colour and pixel, of how much of the pixel bars cover. */
class Layers {
  constructor(width) {
    this.width = Math.ceil(width);
    // By colour: the change from one pixel to the next.
    this.steps = [];
  }

  add(colour, left, right, weight) {
    if (right <= 0 || left >= this.width) return;
    const steps = (this.steps[colour] ??= new Float64Array(this.width + 2));
    const step = (edge, amount) => {
      const pixel = Math.floor(edge);
      steps[pixel] += amount * (1 - (edge - pixel));
      steps[pixel + 1] += amount * (edge - pixel);
    };
    step(Math.max(left, 0), weight);
    step(Math.min(right, this.width), -weight);
  }

  /** Stacks the colours. A sum of `full` fills the height, and a larger one is cut down to it. */
  draw(pen, legend, full, height) {
    const whole = new Float64Array(this.width);
    const layers = this.steps.map((steps) => {
      let sum = 0;
      return whole.map((_, pixel) => (sum += steps[pixel]));
    });
    layers.forEach((layer) => whole.forEach((_, pixel) => (whole[pixel] += layer[pixel])));
    const top = whole.map(() => height);
    layers.forEach((layer, colour) => {
      pen.fillStyle = legend[colour][1];
      layer.forEach((amount, pixel) => {
        if (amount < 1e-7) return;
        const stack = Math.max(Math.min(whole[pixel] / full, 1) * height, 1.5);
        const part = (stack * amount) / whole[pixel];
        pen.fillRect(pixel, (top[pixel] -= part), 1, part);
      });
    });
  }
}

/** The tasks in the lanes of one node of the tree. */
class TaskLine {
  constructor(run, node) {
    Object.assign(this, { run, node });
    // By task, in how many of the node's lanes it lies.
    this.weights = run.tasksIn(node.first, node.last);
    this.rows = [...this.weights.keys()].flatMap((task) => run.rowsOfTask[task]);
    this.rows.sort((a, b) => run.rows.start[a] - run.rows.start[b]);
    const repeats = run.taskSets.map((tasks) => tasks.some((task) => this.weights.has(task)));
    this.spans = run.spans.filter((span) => repeats[span.tasks]);
  }

  /** The rows that are nearest to a pixel, if any are within reach. */
  near(x, pixel, rows = this.rows) {
    const { left, right } = this.run.rows;
    const off = (row) => Math.max(x(left[row]) - pixel, pixel - x(right[row]), 0);
    const close = rows.filter((row) => off(row) <= REACH);
    const least = close.reduce((least, row) => Math.min(least, off(row)), REACH);
    return close.filter((row) => off(row) === least);
  }

  /** Frames the chosen task in black and the traffic in its way in red. */
  mark(pen, x, width, choice, extent) {
    if (!choice) return;
    const { task, left, right } = this.run.rows;
    pen.lineWidth = 2;
    for (const row of [...choice.inTheWay.keys(), choice.row]) {
      if (!this.weights.has(task[row])) continue;
      const [from, to] = [Math.max(x(left[row]), -4), Math.min(x(right[row]), width + 4)];
      const [top, height] = extent(row);
      pen.strokeStyle = row === choice.row ? INK : RED;
      if (from <= to) pen.strokeRect(from, top + 1, to - from, Math.max(height - 2, 1));
    }
  }
}

/** Several lanes as one profile: how many tasks are under way, by colour. */
class GroupLine extends TaskLine {
  height = 34;

  draw(pen, x, width, choice) {
    const { rows, tasks, legend } = this.run;
    const layers = new Layers(width);
    for (const row of this.rows) {
      const task = rows.task[row];
      layers.add(tasks.colour[task], x(rows.left[row]), x(rows.right[row]), this.weights.get(task));
    }
    layers.draw(pen, legend, this.node.last - this.node.first, this.height);
    drawSpans(pen, this.spans, x, width, this.height);
    this.mark(pen, x, width, choice, () => [0, this.height]);
  }

  at(x, pixel, y) {
    const { run, node } = this;
    const task = (row) => run.rows.task[row];
    const weight = (row) => this.weights.get(task(row));
    const colour = (row) => run.tasks.colour[task(row)];
    const rows = this.near(x, pixel).sort((a, b) => colour(a) - colour(b));
    const underWay = d3.sum(rows, weight);
    // The stack is climbed from the bottom to the pointer.
    let left = (1 - y / this.height) * Math.max(underWay, node.last - node.first);
    const row = rows.find((row) => (left -= weight(row)) <= 0) ?? rows.at(-1);
    const inNode = (lane) => node.first <= lane && lane < node.last;
    const hit = rows.length ? { row, lane: run.lanesOf(row).find(inNode), underWay } : undefined;
    return spanAt(this.spans, x, pixel) ?? hit;
  }
}

/** One lane, with a bar for each task. Tasks that overlap get tracks of their own. */
class LaneLine extends TaskLine {
  constructor(run, node) {
    super(run, node);
    const ends = [];
    this.track = new Map();
    for (const row of this.rows) {
      const free = ends.findIndex((end) => end <= run.rows.start[row]);
      this.track.set(row, free < 0 ? ends.length : free);
      ends[this.track.get(row)] = run.rows.end[row];
    }
    this.height = Math.min(Math.max(10 * ends.length, 22), 120);
    this.pitch = this.height / Math.max(ends.length, 1);
  }

  draw(pen, x, width, choice) {
    const { run, pitch } = this;
    const { rows, tasks } = run;
    const tall = pitch - (pitch > 4);
    const extent = (row) => [this.track.get(row) * pitch, tall];
    for (const row of this.rows) {
      const [task, left, right] = [rows.task[row], x(rows.left[row]), x(rows.right[row])];
      const arrival = tasks.flight[task] ? x(run.place(rows.end[row] + tasks.flight[task])) : right;
      if (arrival < 0 || left > width) continue;
      const [top] = extent(row);
      // A hairline parts tasks that follow one another.
      const edge = right - (right - left > 6);
      const solid = right - left < 2 ? edge : x(run.place(rows.start[row] + run.needed(row)));
      pen.fillStyle = run.legend[tasks.colour[task]][1];
      pen.globalAlpha = PALE;
      if (solid < edge) bar(pen, solid, edge, top, tall, width);
      if (arrival > right + 1) bar(pen, right, arrival, top + tall / 2 - 1, 2, width);
      pen.globalAlpha = 1;
      bar(pen, left, Math.min(solid, edge), top, tall, width);
      pen.fillStyle = INK;
      if (rows.onPath[row]) bar(pen, left, edge, top + tall - 2, 2, width);
    }
    drawSpans(pen, this.spans, x, width, this.height);
    this.mark(pen, x, width, choice, extent);
  }

  at(x, pixel, y) {
    const own = this.rows.filter((row) => this.track.get(row) === Math.floor(y / this.pitch));
    const row = this.near(x, pixel, own)[0] ?? this.near(x, pixel)[0];
    const hit = row === undefined ? undefined : { row, lane: this.node.first };
    return spanAt(this.spans, x, pixel) ?? hit;
  }
}

/** The cycles, and a bracket with its count over each skipped span that has room for one. */
class AxisLine {
  constructor(run) {
    this.run = run;
    this.height = 38;
    this.spans = [...run.spans].sort((a, b) => b.end - b.start - (a.end - a.start));
  }

  draw(pen, x, width) {
    const { run } = this;
    pen.font = "11px system-ui, sans-serif";
    pen.textAlign = "center";
    const writer = (y) => {
      const taken = [];
      return (text, middle) => {
        const half = pen.measureText(text).width / 2 + 1;
        middle = Math.min(Math.max(middle, half), width - half);
        if (taken.some(([a, b]) => middle + half + 12 > a && middle - half - 12 < b)) return false;
        taken.push([middle - half, middle + half]);
        pen.fillText(text, middle, y);
        return true;
      };
    };
    pen.fillStyle = INK;
    const writeCycle = writer(11);
    for (const cycle of this.marks(x, width)) {
      const pixel = x(run.place(cycle * run.ticksPerCycle));
      if (pixel < -1 || pixel > width + 1) continue;
      if (writeCycle(decimal(cycle), pixel)) pen.fillRect(Math.min(pixel, width - 1), 14, 1, 5);
    }
    pen.fillStyle = FAINT;
    const writeSpan = writer(31);
    for (const span of this.spans) {
      const [left, right] = [Math.max(x(span.left), 0), Math.min(x(span.right), width)];
      const text = right - left > 110 ? repeated(span.times) : `×${count(span.times)}`;
      if (right - left > 2 && writeSpan(text, (left + right) / 2)) bar(pen, left, right, 35, 1, width);
    }
  }

  /** Round numbers of cycles, on the stretches that are to scale first, and the edges of folds. */
  marks(x, width) {
    const { run } = this;
    const { knots, places, folds } = run.axis;
    const cycleAt = (pixel) => run.place.invert(x.invert(pixel)) / run.ticksPerCycle;
    const round = (folded) =>
      folds.flatMap((fold, at) => {
        const [left, right] = [Math.max(x(places[at]), 0), Math.min(x(places[at + 1]), width)];
        if (fold !== folded || right - left < 60) return [];
        return d3.ticks(cycleAt(left), cycleAt(right), (right - left) / 110);
      });
    const edges = knots.map((ticks) => Math.round(ticks / run.ticksPerCycle));
    return [...round(false), ...edges, ...round(true)];
  }

  at(x, pixel) {
    return spanAt(this.spans, x, pixel);
  }
}
