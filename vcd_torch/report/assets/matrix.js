// The pairwise matrix, with the match's line on it. The query runs to the right, and the reference upward.

const SHADES = [[13, 18, 38], [37, 62, 130], [34, 148, 168], [150, 220, 170], [253, 250, 205]];
const TICK_SECONDS = [0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 18000];
const MOST_TICKS = 5;

function shade(level) {
  const place = (level / 256) * (SHADES.length - 1);
  const [low, high] = SHADES.slice(Math.floor(place));
  return low.map((value, channel) => value + (high[channel] - value) * (place % 1));
}

function heatMap(levels, width, height) {
  const image = new ImageData(width, height);
  for (let cell = 0; cell < levels.length; cell++) {
    const flipped = (height - 1 - Math.floor(cell / width)) * width + (cell % width);
    image.data.set([...shade(levels.charCodeAt(cell)), 255], 4 * flipped);
  }
  const canvas = html("canvas", { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function scaleOf({ axis: [first, step, cells] }) {
  const [low, seconds] = [first - step / 2, step * cells];
  const apart = TICK_SECONDS.find((tick) => seconds / tick <= MOST_TICKS) ?? seconds / MOST_TICKS;
  const ticks = [];
  for (let time = Math.max(0, Math.ceil(low / apart)) * apart; time <= low + seconds; time += apart) {
    ticks.push({ label: clock(time, apart < 1 ? 1 : 0), place: percent((time - low) / seconds) });
  }
  return { cells, ticks, share: (time) => (time - low) / seconds, time: (share) => low + share * seconds };
}

/** `seek` takes the share of the match that was clicked. */
function matrix(match, seek) {
  const heading = html("h3", {}, "Every moment against every other");
  if (!match.matrix) {
    const excuse = html("p.muted", {}, "There is no matrix, since it needs pictures of both videos.");
    return { node: html("figure.matrix", {}, heading, excuse), move() {} };
  }
  const [across, up] = [scaleOf(match.query), scaleOf(match.ref)];
  const point = (times) => [percent(across.share(times.query)), percent(1 - up.share(times.ref))];
  const [[x1, y1], [x2, y2]] = [0, 1].map((share) => point(timesAt(match, share)));
  const head = svg("circle.now", { r: 4.5 });
  const onclick = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    seek(shareAt(match, across.time((clientX - left) / width)));
  };
  const plot = html("div.plot", { role: "img", "aria-label": "Likeness of each pair of moments", onclick },
    heatMap(atob(match.matrix), across.cells, up.cells),
    svg("svg", {}, !match.still && svg("line", { x1, y1, x2, y2 }), head));
  const caption = match.still
    ? "Bright is alike. Nothing moves, so any moment of the one fits any of the other."
    : "Bright is alike, with the edits undone. The line is the copy that was found.";
  return {
    node: html("figure.matrix", {},
      heading,
      html("div.chart", {},
        roleTag(match.ref),
        html("div.ticks.up", {}, up.ticks.map(({ label, place }) => html("span", { style: { bottom: place } }, label))),
        plot,
        html("div.ticks.across", {},
          across.ticks.map(({ label, place }) => html("span", { style: { left: place } }, label))),
        roleTag(match.query)),
      html("figcaption", {}, caption)),
    move(times) {
      const [cx, cy] = point(times);
      fill(head, [], { cx, cy }, []);
    },
  };
}
