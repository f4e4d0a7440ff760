// The spectrograms of a match by sound, one above the other.

/** `seek` takes the share of the match that was clicked. */
function spectrograms(match, seek) {
  const heading = html("h3", {}, "The sound of both");
  if (!match.sound) {
    const excuse = "There are no spectrograms: they need both files, and a long report has them only for some matches.";
    return { node: html("figure.spectrograms", {}, heading, html("p.muted", {}, excuse)), move() {} };
  }
  const { shares: [from, to], frames } = match.sound;
  const [start, end] = [from, to].map((share) => timesAt(match, share));
  const heads = [html("div.head"), html("div.head")];
  const onclick = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    seek(from + ((to - from) * (clientX - left)) / width);
  };
  const strip = (side, at) => [
    html("div.legend", {}, roleTag(side), html("strong", {}, span({ start: start[side.role], end: end[side.role] }))),
    html("div.strip", { onclick }, html("img", { src: frameOf({ frames }, at), alt: "Spectrogram" }), heads[at]),
  ];
  return {
    node: html("figure.spectrograms", {},
      heading,
      [match.query, match.ref].flatMap(strip),
      html("figcaption", {}, "Time runs to the right and pitch upward; bright is loud. Changes of speed and pitch are undone.")),
    move({ query }) {
      const place = (shareAt(match, query) - from) / (to - from);
      for (const head of heads) Object.assign(head, { hidden: place < 0 || place > 1 }).style.left = percent(place);
    },
  };
}
