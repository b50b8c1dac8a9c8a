// The 3-D view. scene.py documents the packed format of a frame.
const getElement = (id) => document.getElementById(id);
const viewConfig = getElement("view").dataset;
const plotOptions = { responsive: true, displaylogo: false, showSendToCloud: false };
let scene = { threadings: [], numbers: new Uint16Array() };

function decompressBase64(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

function decodeDifferences(bytes) {
  const numbers = new Uint16Array(bytes.length / 2);
  for (let index = 0, sum = 0; index < numbers.length; index++) {
    numbers[index] = sum = (sum + bytes[index] + 256 * bytes[numbers.length + index]) % 65536;
  }
  return numbers;
}

function restoreValues({ start, size, low, step }) {
  return Array.from(scene.numbers.subarray(start, start + size), (level) => low + step * level);
}

async function showScene() {
  const sceneIndex = getElement("scene").selectedIndex;
  const [rows, numbers] = document.querySelectorAll(".packed")[sceneIndex].textContent.split(" ");
  const unpacked = {
    threadings: await decompressBase64(rows).json(),
    numbers: decodeDifferences(new Uint8Array(await decompressBase64(numbers).arrayBuffer())),
  };
  if (sceneIndex === getElement("scene").selectedIndex) {
    scene = unpacked;
    listThreadings();
  }
}

function listThreadings() {
  const ring = getElement("ring").value;
  const list = getElement("threading");
  list.replaceChildren();
  scene.threadings.forEach(({ active, passive, depth }, index) => {
    if (ring === "" || [active.id, passive.id].includes(Number(ring))) {
      const columns = [`${active.id}`.padStart(6), "→", `${passive.id}`.padEnd(7)];
      const label = [...columns, (depth?.toFixed(1) ?? "linked").padStart(7)].join(" ");
      list.add(new Option(label.replaceAll(" ", "\u00a0"), index));
    }
  });
  getElement("count").textContent = `${list.length} of ${scene.threadings.length}, deepest first`;
  list.selectedIndex = 0;
  showThreading();
}

function showThreading() {
  const threading = scene.threadings[getElement("threading").value];
  for (const id of ["rings", "landscape"]) getElement(id).style.visibility = threading ? "" : "hidden";
  if (!threading) {
    getElement("caption").textContent = "That ring has no threading in this frame.";
    return;
  }
  const { passive, active, image, depth, linking, contours } = threading;
  const names = [`ring ${passive.id}`, `${active.ring ? "ring" : "chain"} ${active.id}`];
  const imageText = image.some(Boolean) ? `, at image (${image.join(", ")}),` : "";
  const depthText = depth === null ? `linking number ${linking}` : `${depth.toFixed(1)} bonds deep`;
  getElement("caption").textContent =
    `${names[1][0].toUpperCase()}${names[1].slice(1)}${imageText} threads ${names[0]}: ${depthText}, ` +
    `${contours.length} piercing${contours.length > 1 ? "s" : ""}. ` +
    `The surface's area is ${Number(passive.area.toPrecision(4))} ${viewConfig.length}².`;
  drawRings(threading, names);
  drawLandscape(threading, names);
}

function buildChainTrace(beads, shift, closed, name, color) {
  const [x, y, z] = beads.map((packed, axis) => {
    const values = restoreValues(packed).map((value) => value + shift[axis]);
    return closed ? [...values, values[0]] : values;
  });
  const hovertemplate = "bead %{pointNumber}";
  return { type: "scatter3d", mode: "lines", x, y, z, name, hovertemplate, line: { color, width: 6 } };
}

function buildSurfaceTrace({ vertices, triangles }) {
  const [x, y, z] = vertices.map(restoreValues);
  const [high, low] = triangles.map(restoreValues);
  const corners = low.map((value, index) => value + 65536 * high[index]);
  const count = corners.length / 3;
  const [i, j, k] = [0, 1, 2].map((side) => corners.slice(side * count, (side + 1) * count));
  const style = { color: viewConfig.surface, opacity: 0.7, hoverinfo: "skip", showlegend: true };
  return { type: "mesh3d", x, y, z, i, j, k, name: "minimal surface", ...style };
}

function drawRings({ passive, active, shift, piercings: [x, y, z] }, names) {
  const marker = { color: "black", size: 5 };
  const traces = [
    buildChainTrace(passive.beads, [0, 0, 0], true, `${names[0]} (passive)`, viewConfig.passive),
    buildChainTrace(active.beads, shift, active.ring, `${names[1]} (active)`, viewConfig.active),
    buildSurfaceTrace(passive),
    { type: "scatter3d", mode: "markers", x, y, z, name: "piercings", marker },
  ];
  const buildAxis = (name) => ({ title: { text: `${name} (${viewConfig.length})` }, showspikes: false });
  const camera = { eye: { x: 1.45, y: 1.45, z: 1 }, center: { x: 0, y: 0, z: -0.15 } };
  const layout = {
    scene: { aspectmode: "data", xaxis: buildAxis("x"), yaxis: buildAxis("y"), zaxis: buildAxis("z"), camera },
    legend: { orientation: "h", y: 0 },
    margin: { l: 0, r: 0, t: 0, b: 0 },
  };
  Plotly.react("rings", traces, layout, plotOptions);
}

function drawLandscape({ w1, w2, contours }, names) {
  const buildCurveTrace = (packed, color, axes) => {
    const line = { color, width: 1, shape: "hv" };
    return { y: [...restoreValues(packed), 0], mode: "lines", fill: "tozeroy", name: "", line, ...axes };
  };
  const buildContourAxis = (name, anchor) => ({ title: { text: `contour of ${name} (bonds)` }, anchor });
  const buildWritheAxis = (index, domain) => ({ title: { text: `w<sub>${index}</sub> per bond` }, domain });
  const mark = { type: "line", xref: "x2", yref: "y2 domain", y0: 0, y1: 1 };
  const layout = {
    title: { text: "Writhe landscape; dotted lines mark the piercings", font: { size: 13 } },
    xaxis: buildContourAxis(names[0], "y"),
    yaxis: buildWritheAxis(1, [0.59, 1]),
    xaxis2: buildContourAxis(names[1], "y2"),
    yaxis2: buildWritheAxis(2, [0, 0.41]),
    shapes: contours.map((at) => ({ ...mark, x0: at, x1: at, line: { dash: "dot", width: 1 } })),
    showlegend: false,
    margin: { l: 65, r: 10, t: 60, b: 45 },
  };
  const traces = [buildCurveTrace(w1, viewConfig.passive), buildCurveTrace(w2, viewConfig.active, { xaxis: "x2", yaxis: "y2" })];
  Plotly.react("landscape", traces, layout, plotOptions);
}

getElement("scene").addEventListener("change", showScene);
getElement("ring").addEventListener("input", listThreadings);
getElement("threading").addEventListener("change", showThreading);
showScene();
