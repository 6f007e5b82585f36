"use strict";

// A touch, the pointer or an arrow key picks a column, whose values then stand beneath the plot.
for (const plot of document.querySelectorAll(".plot")) {
  const readings = JSON.parse(plot.dataset.readings);
  const chart = plot.querySelector("svg");
  const [left, right, top, bottom] = JSON.parse(plot.dataset.edges);
  const width = (right - left) / readings.length;
  const band = chart.appendChild(document.createElementNS(chart.namespaceURI, "path"));
  band.classList.add("picked");
  let picked = Number(plot.ariaValueNow);

  const pick = (column) => {
    picked = Math.min(Math.max(column, 0), readings.length - 1);
    band.setAttribute("d", `M${left + picked * width} ${top}h${width}V${bottom}h${-width}z`);
    plot.ariaValueNow = picked;
    plot.ariaValueText = plot.querySelector("p").textContent = readings[picked];
  };
  const point = ({ clientX, clientY }) => {
    const { x } = new DOMPoint(clientX, clientY).matrixTransform(chart.getScreenCTM().inverse());
    pick(Math.floor((x - left) / width));
  };
  chart.addEventListener("pointerdown", point);
  chart.addEventListener("pointermove", point);
  plot.addEventListener("focus", () => pick(picked));
  plot.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    pick(picked + step);
  });
}
