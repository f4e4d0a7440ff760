// Both videos from end to end, with a ribbon between the copied stretches.

const MOST_OTHER_STRETCHES = 200;

/** Where a stretch lies along its video. */
function placed({ video, start, end }) {
  return { left: percent(start / video.duration), width: percent((end - start) / video.duration) };
}

function timelines(match) {
  const { query, ref } = match;
  const heads = { query: html("div.head"), ref: html("div.head") };
  const othersOf = (side) => side.video.sides.filter((other) => other !== side).slice(0, MOST_OTHER_STRETCHES);

  const track = (side) =>
    html(`div.track.${side.role}`, {},
      othersOf(side).map((other) => html("div.stretch.other", { style: placed(other) })),
      html("div.stretch", { style: placed(side) }),
      heads[side.role]);

  const legend = (side) =>
    html(`div.legend.${side.role}`, {},
      roleTag(side),
      html("strong", {}, span(side)),
      html("span.muted", {}, `${Math.round(100 * side.coverage)}% of ${duration(side.video.duration)}`));

  // A reversed copy's ribbon crosses itself.
  const [start, end] = [0, 1].map((share) => timesAt(match, share));
  const [a, b] = [start, end].map((times) => times.query / query.video.duration);
  const [c, d] = [start, end].map((times) => times.ref / ref.video.duration);
  const outline = `M${a},0 C${a},.5 ${c},.5 ${c},1 H${d} C${d},.5 ${b},.5 ${b},0 Z`;
  const ribbon = svg("svg.ribbon", { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
    svg("linearGradient", { id: "blend", x2: 0, y2: 1 }, svg("stop.query"), svg("stop.ref", { offset: 1 })),
    svg("path", { d: outline, fill: "url(#blend)", stroke: "url(#blend)" }));

  const hasOthers = query.video.sides.length > 1 || ref.video.sides.length > 1;
  return {
    node: html("figure.timelines", {},
      html("h3", {}, "Timelines"),
      legend(query), track(query), ribbon, track(ref), legend(ref),
      html("figcaption", {}, "Each bar is a whole video.", hasOthers && " Grey stretches belong to other matches.")),
    move(times) {
      for (const { role, video } of [query, ref]) heads[role].style.left = percent(times[role] / video.duration);
    },
  };
}
