// The kinds of thing that the list can hold: how each is named, searched, sorted and shown.

const collator = new Intl.Collator("en", { numeric: true });
[...videos]
  .sort((a, b) => collator.compare(a.name, b.name) || collator.compare(a.id, b.id))
  .forEach((video, rank) => (video.rank = rank));

const most = (key) => (a, b) => key(b) - key(a);
const least = (key) => (a, b) => key(a) - key(b);
const byVideo = (role) => (a, b) => a[role].video.rank - b[role].video.rank || a[role].start - b[role].start;

const MATCHES = {
  title: "All matches",
  nouns: ["match", "matches"],
  items: matches,
  videosOf: (match) => [match.query.video, match.ref.video],
  orders: {
    "Highest score": most((match) => match.score),
    "Lowest score": least((match) => match.score),
    Longest: most((match) => match.query.seconds),
    Shortest: least((match) => match.query.seconds),
    [findings ? "Share of A" : "Share of query"]: most((match) => match.query.coverage),
    [findings ? "Name of A" : "Query name"]: byVideo("query"),
    [findings ? "Name of B" : "Reference name"]: byVideo("ref"),
  },
  row: matchRow,
  detail: (match) => [matchDetail(match)],
};

const RELATIONS = {
  videosOf: (relation) => [relation.video, relation.source],
  orders: {
    Longest: most(secondsOf),
    Name: least((relation) => relation.video.rank),
    "Source name": least((relation) => relation.source.rank),
  },
};

const TABS = !findings ? [MATCHES] : [
  {
    title: "Duplicates",
    nouns: ["group"],
    items: findings.groups,
    videosOf: (group) => [group.keep, ...[...group.duplicates, ...group.versions].map(({ video }) => video)],
    orders: {
      "Most space freed": most((group) => group.freed),
      "Most files": most((group) => group.duplicates.length + group.versions.length),
      Name: least((group) => group.keep.rank),
    },
    row: groupRow,
    detail: groupDetail,
  },
  {
    ...RELATIONS,
    title: "Contained clips",
    nouns: ["clip"],
    items: findings.contained,
    row: (relation) => relationRow(relation, "in"),
    detail: (relation) =>
      relationDetail(relation, "A clip from a longer video", "Neither file is listed as removable.", "Clip"),
  },
  {
    ...RELATIONS,
    title: "Derived work",
    nouns: ["video"],
    items: findings.derived,
    row: (relation) => relationRow(relation, "from"),
    detail: (relation) =>
      relationDetail(relation, "A video made from another", "Neither can stand in for the other.", "Derived"),
  },
  {
    title: "Shared parts",
    nouns: ["part"],
    items: findings.shared,
    videosOf: partVideos,
    orders: { "Most videos": most((part) => part.appearances.length), Longest: most(partSeconds) },
    row: partRow,
    detail: partDetail,
  },
  MATCHES,
];
