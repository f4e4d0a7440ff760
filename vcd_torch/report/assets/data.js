// Reads what document.py wrote, and turns its numbers into references.

const report = JSON.parse(byId("data").textContent);
byId("data").remove();
const { videos, matches, findings } = report;

// Dedup has no queries: it compares the files of a collection with one another.
const ROLES = findings ? { query: "Video A", ref: "Video B" } : { query: "Query", ref: "Reference" };

for (const video of videos) Object.assign(video, { sides: [], searchable: video.id.toLowerCase() });
for (const match of matches) {
  for (const role of ["query", "ref"]) {
    const side = Object.assign(match[role], { role, video: videos[match[role].video] });
    side.seconds = side.end - side.start;
    side.coverage = Math.min(1, side.seconds / side.video.duration);
    side.video.sides.push(side);
  }
}

if (findings) {
  const { groups, contained, derived, shared } = findings;
  const relations = [...contained, ...derived];
  const copies = groups.flatMap((group) => [...group.duplicates, ...group.versions]);
  const members = [...copies, ...shared.flatMap((part) => part.appearances)];
  for (const group of groups) group.keep = videos[group.keep];
  for (const relation of relations) relation.source = videos[relation.source];
  for (const member of [...members, ...relations]) {
    member.video = videos[member.video];
    member.evidence = member.evidence.map((number) => matches[number]);
  }
}

/** The address of a side's stored frame, by default the middle one; null if it has none. */
function frameOf({ frames = [] }, moment = frames.length >> 1) {
  return frames.length ? `data:image/jpeg;base64,${report.frames[frames[moment]]}` : null;
}

/** The time in each video at a share of the way through the query's stretch. */
function timesAt({ query, ref, reversed }, share) {
  return { query: query.start + share * query.seconds, ref: ref.start + (reversed ? 1 - share : share) * ref.seconds };
}

const shareAt = ({ query }, time) => clamp((time - query.start) / query.seconds || 0, 0, 1);

/** Seconds that these stretches cover, counting overlaps once. */
function covered(stretches) {
  let [total, reached] = [0, 0];
  for (const { start, end } of [...stretches].sort((a, b) => a.start - b.start)) {
    total += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return total;
}

const factsOf = ({ width, height, duration: seconds, size }) =>
  [`${width}×${height}`, duration(seconds), size && bytes(size)].filter(Boolean).join(" · ");
