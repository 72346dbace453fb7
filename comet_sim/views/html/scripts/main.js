// Starts the page.

unpack(document.getElementById("data").textContent).then((data) => {
  const run = new Run(data);
  const timeline = new Timeline(run, (choice) => showChoice(run, choice, timeline));
  if (run.cut < run.end) {
    const cycle = count(Math.floor(run.cut / run.ticksPerCycle));
    d3.select("#left-out").property("hidden", false).text(`Tasks that end after cycle ${cycle} are left out, to bound the size of this page.`);
  }
  if (run.roofline) {
    drawRoofline(run.roofline);
    addEventListener("resize", () => drawRoofline(run.roofline));
  }
});
