// The timeline: a line for each open node of the tree of lanes, on one axis that zooms and pans.

// A run with no more lanes than this starts with all of them open.
const FEW_LANES = 20;

class Timeline {
  constructor(run, onChoice) {
    Object.assign(this, { run, onChoice, choice: null, visible: new Set() });
    this.box = d3.select("#lanes");
    this.tip = d3.select("#tip");
    // The part of the axis that is in view.
    this.view = [0, 1];
    // Only the lines in view are drawn, so a thousand open lanes cost no more than twenty.
    this.watcher = new IntersectionObserver((changes) => {
      for (const { target, isIntersecting } of changes) {
        this.visible[isIntersecting ? "add" : "delete"](target);
        if (!isIntersecting) target.width = 0;
      }
      this.redraw();
    });
    const head = this.box.append("div").attr("class", "head");
    this.axis = this.addLine(head, new AxisLine(run), "cycles").select("canvas").node();
    this.addLine(head, new PathLine(run), "critical path");
    for (const node of run.tree) this.addNode(this.box, node, 0, run.lanes.name.length <= FEW_LANES);
    this.addZoom();
    this.addLegend();
  }

  addLine(parent, line, name, tag = "div") {
    const element = parent.append("div").attr("class", "line");
    element.append(tag).attr("class", "label").attr("title", name).append("span").text(name);
    const canvas = element.append("canvas").datum(line).style("height", `${line.height}px`);
    const hit = (event) => line.at(this.scale(), ...d3.pointer(event));
    canvas
      .on("pointermove", (event) => this.point(event, event.buttons ? null : hit(event)))
      .on("pointerleave", (event) => this.point(event, null))
      .on("click", (event) => {
        const found = hit(event);
        this.choose(found?.row === undefined ? null : found);
        if (!this.choice) this.point(event, found);
      });
    this.watcher.observe(canvas.node());
    return element;
  }

  addNode(parent, [name, first, last, children], depth, open) {
    const holder = parent.append("div").attr("class", depth ? "node" : "node band");
    const line = new (children.length ? GroupLine : LaneLine)(this.run, { first, last });
    const label = this.addLine(holder, line, name, children.length ? "button" : "div")
      .select(".label")
      .style("--depth", depth);
    if (!children.length) return;
    label.append("small").text(count(last - first));
    const inner = holder.append("div");
    const setOpen = (wanted) => {
      label.attr("aria-expanded", wanted);
      inner.property("hidden", !wanted);
      if (!wanted || inner.node().firstChild) return;
      for (const child of children) this.addNode(inner, child, depth + 1, open);
    };
    label.on("click", () => setOpen(inner.property("hidden")));
    setOpen(open);
  }

  /** From places on the axis to pixels of a canvas. It is called for every task, so it is plain. */
  scale() {
    const [from, to] = this.view;
    const factor = this.axis.clientWidth / (to - from);
    const x = (place) => (place - from) * factor;
    x.invert = (pixel) => from + pixel / factor;
    return x;
  }

  addZoom() {
    const { box, run } = this;
    // The gestures are caught on the box, in which the canvases begin after the labels.
    const whole = d3.scaleLinear();
    // The closest view holds about one cycle of a stretch that is to scale.
    const { knots, places } = run.axis;
    const scales = places.slice(1).map((place, at) => (knots[at + 1] - knots[at]) / (place - places[at]));
    const unfolded = scales.reduce((a, b) => Math.min(a, b));
    const zoom = d3.zoom().scaleExtent([1, Math.max(unfolded / run.ticksPerCycle, 10)]);
    zoom.clickDistance(REACH).filter((event) => {
      if (event.target.tagName !== "CANVAS" || event.button) return false;
      // One finger scrolls the page, unless there is something to pan to.
      return !event.touches || event.touches.length > 1 || this.view[1] - this.view[0] < 1;
    });
    zoom.on("zoom", ({ transform }) => {
      this.view = transform.rescaleX(whole).domain();
      this.tip.property("hidden", true);
      this.redraw();
    });
    this.show = (from, to) => {
      const k = Math.min(1 / (to - from), zoom.scaleExtent()[1]);
      box.call(zoom.transform, d3.zoomIdentity.translate(whole(0) - k * whole(from), 0).scale(k));
    };
    const pan = (pixels) => box.call(zoom.translateBy, pixels * (this.view[1] - this.view[0]), 0);
    box.on("wheel.pan", (event) => {
      if (Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
      event.preventDefault();
      event.stopImmediatePropagation();
      pan(-event.deltaX);
    }, { passive: false });
    box.call(zoom);
    new ResizeObserver(() => {
      if (!this.axis.clientWidth) return;
      const left = this.axis.getBoundingClientRect().left - box.node().getBoundingClientRect().left;
      whole.range([left, left + this.axis.clientWidth]);
      const extent = [[whole(0), 0], [whole(1), 1]];
      zoom.extent(extent).translateExtent(extent);
      this.show(...this.view);
    }).observe(this.axis);
    const keys = {
      "+": () => box.call(zoom.scaleBy, 2),
      "-": () => box.call(zoom.scaleBy, 0.5),
      0: () => this.show(0, 1),
      ArrowLeft: () => pan(100),
      ArrowRight: () => pan(-100),
      Escape: () => this.choose(null),
    };
    box.on("keydown", (event) => event.ctrlKey || event.metaKey || keys[event.key]?.());
    d3.select("#zoom-in").on("click", keys["+"]);
    d3.select("#zoom-out").on("click", keys["-"]);
    d3.select("#zoom-all").on("click", keys[0]);
  }

  addLegend() {
    const { legend, parts, tasks } = this.run;
    const used = new Set(tasks.colour.filter((_, task) => this.run.rowsOfTask[task].length));
    for (const [id, entries] of [["#colours", legend.filter((_, at) => used.has(at))], ["#parts", parts]]) {
      for (const [name, colour] of entries) {
        d3.select(id).append("span").attr("class", "key").style("--colour", colour).text(name);
      }
    }
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const { run } = this;
      const [x, width] = [this.scale(), this.axis.clientWidth];
      for (const canvas of this.visible) {
        const line = d3.select(canvas).datum();
        canvas.width = width * devicePixelRatio;
        canvas.height = line.height * devicePixelRatio;
        const pen = canvas.getContext("2d");
        pen.scale(devicePixelRatio, devicePixelRatio);
        line.draw(pen, x, width, this.choice);
        pen.fillStyle = "#66708580";
        if (run.cut < run.end) bar(pen, x(run.place(run.cut)), x(1), 0, line.height, width);
      }
      const cycles = this.view.map((place) => decimal(run.place.invert(place) / run.ticksPerCycle));
      d3.select("#window").text(`cycles ${cycles.join(" to ")}`);
    });
  }

  /** Shows what lies under the pointer, beside it. */
  point(event, hit) {
    const { run, tip } = this;
    tip.property("hidden", !hit);
    if (!hit) return;
    if (hit.span) showFacts(tip, `Skipped: ${repeated(hit.span.times)}`, spanFacts(run, hit.span));
    else if (hit.part) showFacts(tip, `Critical path: ${hit.part}`, []);
    else {
      const others = ["Under way", hit.underWay > 1 && `${count(hit.underWay)} tasks in these lanes`];
      showFacts(tip, run.name(hit.row), [...taskFacts(run, hit), others]);
    }
    const { offsetWidth, offsetHeight } = tip.node();
    const beside = (at, size, room) => Math.max(at + size + 18 < room ? at + 14 : at - size - 14, 0);
    tip.style("left", `${beside(event.clientX, offsetWidth, innerWidth)}px`);
    tip.style("top", `${beside(event.clientY, offsetHeight, innerHeight)}px`);
  }

  choose(hit) {
    this.choice = hit && { ...hit, inTheWay: this.run.inTheWay(hit.row) };
    this.tip.property("hidden", true);
    this.onChoice(this.choice);
    this.redraw();
  }

  /** Zooms to a task, with as much again on either side. */
  zoomTo(row) {
    const { left, right } = this.run.rows;
    const length = Math.max(right[row] - left[row], 1e-9);
    this.show(Math.max(left[row] - length, 0), Math.min(right[row] + length, 1));
  }
}
