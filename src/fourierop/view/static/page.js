// Sends the controls' settings, and draws what comes back. Names go into the page as text only, never as HTML.
"use strict";

const $ = (id) => document.getElementById(id);
const clone = (id) => $(id).content.firstElementChild.cloneNode(true);
const element = (tag, textContent, className = "") => Object.assign(document.createElement(tag), { textContent, className });
const short = (value) => Number(value.toPrecision(6));
const CONFIG = {
  displaylogo: false,
  responsive: true,
  showTips: false,
  // Only these, so that no button of Plotly's can send a figure anywhere.
  modeBarButtons: [["toImage"]],
};
const FRAME_MS = 80;

const query = { run: 0, params: {}, time: null, steps: null, interval: null };
const display = { quantity: 0, plane: 0, cuts: {}, probes: [], limits: null };
let controls, shown, clock, drawing, wanted, playing;

async function post(path) {
  const body = JSON.stringify({ case: query, display });
  const reply = await fetch(path, { method: "POST", headers: { "Content-Type": "application/json" }, body }).catch(() => {
    throw new Error("`fourierop view` has stopped. Start it again.");
  });
  if (reply.ok) return reply;
  throw new Error(reply.status === 422 ? await reply.text() : "That failed. The terminal says why.");
}

function complain(error) {
  $("messages").replaceChildren(element("p", error.message, "error"));
}

// One request is under way at a time, and the next takes the latest settings: a drag builds no queue.
function refresh() {
  wanted = true;
  return (drawing ??= (async () => {
    document.body.ariaBusy = "true";
    while (wanted) {
      wanted = false;
      try {
        await draw(await (await post("/shown")).json());
        document.body.classList.remove("stale");
      } catch (error) {
        complain(error);
        document.body.classList.add("stale");
        if (playing) play();
      }
    }
    drawing = null;
    document.body.ariaBusy = "false";
  })());
}

async function draw(page) {
  shown = page;
  $("messages").replaceChildren(
    ...page.warnings.map((text) => element("p", text, "warning")),
    ...page.notes.map((text) => element("p", text)),
  );
  const rows = [["", "Prediction", "Band", "Truth", "Difference"], ...page.rows];
  const used = rows[0].map((_, column) => page.rows.some((row) => row[column]));
  $("numbers").replaceChildren(
    ...rows.map((row) => {
      const line = element("tr", "");
      line.append(...row.filter((_, column) => used[column]).map((text) => element("td", text)));
      return line;
    }),
  );
  await Promise.all([...figures($("panels"), page.panels), ...figures($("histories"), page.histories)]);
}

function figures(box, panels) {
  if (box.children.length !== panels.length) {
    for (const plot of box.querySelectorAll(".plot")) Plotly.purge(plot);
    box.replaceChildren(...panels.map(() => clone("figure")));
  }
  return panels.map(async ({ title, figure }, number) => {
    const [caption, plot, absent] = box.children[number].children;
    caption.textContent = title;
    absent.hidden = !(plot.hidden = !figure);
    if (!figure) return;
    const fresh = !plot.data;
    figure.layout.uirevision = `${shown.drawn}`; // zoom stays while the same axes are drawn
    if (figure.layout.scene && box.camera) figure.layout.scene.camera = box.camera;
    await Plotly.react(plot, figure.data, figure.layout, CONFIG);
    if (fresh && box.id === "panels") listen(box, plot);
  });
}

function listen(box, plot) {
  // Plotly's own click also fires when a scene is turned, so a click is a press and release at one place.
  let hovered, pressed;
  plot.on("plotly_hover", ({ points }) => (hovered = points[0]));
  plot.on("plotly_unhover", () => (hovered = null));
  plot.addEventListener("pointerdown", (down) => {
    pressed = down.button === 0 && !down.target.closest(".modebar, .legend") && hovered;
    const release = (up) => {
      if (!pressed || Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) > 3) return;
      const point = shown.drawn.map((name, axis) => [name, pressed["xyz"[axis]]]);
      display.probes.push({ ...shown.fixed, ...Object.fromEntries(point) });
      refresh();
    };
    addEventListener("pointerup", release, { once: true });
  }, true);
  plot.on("plotly_relayout", ({ "scene.camera": camera }) => {
    if (!camera || JSON.stringify(camera) === JSON.stringify(box.camera)) return;
    box.camera = camera; // the other panels turn with it
    for (const other of box.querySelectorAll(".plot:not([hidden])")) {
      if (other !== plot) Plotly.relayout(other, { "scene.camera": camera });
    }
  });
}

// It moves between its `stops`. Any other value can be typed, unless it `snaps`.
function slider({ title, stops, trained, value, logarithmic }, changed, snaps = false) {
  const box = clone("slider");
  const [number, range] = box.querySelectorAll("input");
  const nearest = (x) => stops.reduce((best, stop, i) => (Math.abs(stop - x) < Math.abs(stops[best] - x) ? i : best), 0);
  const share = (x) => (100 * nearest(x)) / Math.max(1, stops.length - 1);
  const show = (x) => {
    number.value = x === null ? "" : short(x);
    range.value = x === null ? stops.length / 2 : nearest(x);
    const slack = trained && 1e-3 * (logarithmic ? x : trained[1] - trained[0]);
    box.classList.toggle("outside", !!trained && x !== null && (x < trained[0] - slack || x > trained[1] + slack));
  };
  box.set = (x) => (show(x), changed(x), refresh());
  box.next = () => box.set(stops[(range.valueAsNumber + 1) % stops.length]);
  box.querySelector("span").textContent = range.ariaLabel = title;
  range.max = stops.length - 1;
  range.oninput = () => box.set(stops[range.value]);
  number.onchange = () => {
    const typed = number.valueAsNumber;
    box.set(Number.isNaN(typed) ? value : snaps ? stops[nearest(typed)] : typed);
  };
  box.querySelector(".trained").hidden = !trained;
  if (trained) {
    const [low, high] = trained.map(share);
    Object.assign(box.querySelector(".trained div").style, { marginLeft: `${low}%`, width: `${Math.max(1, high - low)}%` });
    const ends = trained.map((end) => Number(end.toPrecision(4))).join(" to ");
    box.querySelector("small").textContent = `trained ${ends}${logarithmic ? ", logarithmic" : ""}`;
  }
  show(value);
  return box;
}

function choice(id, names, selected, changed) {
  $(id).replaceChildren(...names.map((name) => element("option", name)));
  $(id).parentElement.hidden = names.length < 2;
  $(id).selectedIndex = selected;
  $(id).onchange = () => changed($(id).selectedIndex);
}

function sliceControls() {
  const planes = controls.fields[display.quantity]?.planes ?? [];
  choice("plane", planes.map(({ drawn }) => drawn.join(", ")), display.plane, (plane) => {
    display.plane = plane;
    sliceControls();
    refresh();
  });
  $("cuts").replaceChildren(
    ...(planes[display.plane]?.cut ?? []).map((name) => {
      const stops = new Map(controls.axes).get(name);
      const value = stops[Math.min(display.cuts[name] ?? stops.length >> 1, stops.length - 1)];
      return slider({ title: name, stops, value }, (x) => (display.cuts[name] = stops.indexOf(x)), true);
    }),
  );
}

function release() {
  [$("hold").checked, display.limits] = [false, null];
}

// Builds the controls for a run, with these settings in place of the present ones.
async function load(settings) {
  Object.assign(query, settings);
  const first = !controls;
  try {
    controls = await (await post("/controls")).json();
  } catch (error) {
    return complain(error);
  }
  const { levels, fields } = controls;
  if (first) query.interval = levels.findLast((level) => level <= 0.9) ?? null;
  document.title = $("title").textContent = controls.title;
  choice("run", controls.runs, query.run, (run) => load({ run, params: {}, time: null, steps: null }));
  choice("level", ["none", ...levels.map((level) => `${short(100 * level)}%`)], levels.indexOf(query.interval) + 1, (i) => {
    query.interval = levels[i - 1] ?? null;
    refresh();
  });
  choice("quantity", fields.map(({ name }) => name), display.quantity, (quantity) => {
    Object.assign(display, { quantity, plane: display.plane < fields[quantity].planes.length ? display.plane : 0 });
    release();
    sliceControls();
    refresh();
  });
  const moved = (name) => (x) => (x === null ? delete query.params[name] : (query.params[name] = x));
  const sliders = controls.sliders.map((each) => slider(each, moved(each.name)));
  $("sliders").replaceChildren(...sliders);
  clock = controls.clock && slider(controls.clock, (x) => (query.time = x), controls.clock.snaps);
  $("clock").replaceChildren(clock ?? "");
  $("play").hidden = !clock;
  $("reset").hidden = !clock && !sliders.length;
  $("steps").value = controls.steps;
  $("steps").parentElement.hidden = !controls.steps;
  $("hold").parentElement.hidden = $("clear").parentElement.hidden = !fields.length;
  sliceControls();
  controls.sliders.forEach(({ name }, i) => Object.hasOwn(query.params, name) && sliders[i].set(query.params[name]));
  await refresh();
}

async function play() {
  const turn = (playing = playing ? null : {});
  $("play").textContent = playing ? "Pause" : "Play";
  while (turn && playing === turn) await Promise.all([clock.next(), new Promise((done) => setTimeout(done, FRAME_MS))]);
}

async function download(suffix) {
  const reply = await post(`/download/${suffix}`);
  const link = element("a", "");
  link.download = decodeURIComponent(reply.headers.get("X-Name"));
  link.href = URL.createObjectURL(await reply.blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

$("play").onclick = play;
$("reset").onclick = () => load({ params: {}, time: null, steps: null });
$("steps").onchange = () => $("steps").reportValidity() && load({ time: null, steps: $("steps").valueAsNumber });
$("hold").onchange = () => ((display.limits = $("hold").checked ? shown.limits : null), refresh());
$("clear").onclick = () => ((display.probes = []), refresh());
for (const suffix of ["csv", "vtu"]) $(suffix).onclick = () => download(suffix).catch(complain);
load({});
