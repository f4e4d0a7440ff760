// The two videos side by side: the stored frames, and the files themselves while the reader plays or scrubs.
// A page cannot read a local file's bytes or pixels, so only the stored frames are sure to be what was compared.

const OPENING_DELAY_MS = 200; // so that running down the list opens no files
const MOST_DRIFT_SECONDS = 0.3;
const PLAYBACK_RATES = [1 / 16, 16];

/** The role whose sound plays, or "" for neither. Until the reader chooses, only matches by sound are heard. */
let listening = null;

class Screen {
  /** "opening", "open", or "closed" for a file that is missing, was replaced, or that the browser cannot play. */
  state;
  video = html("video", { playsinline: "", preload: "auto" });
  #still = html("img", { alt: "" });
  #time = html("span.time");
  #note = html("p.note");
  #side;
  #origin = 0;
  #firstFrame;
  #isLive = false;
  #difference = null;

  constructor(side) {
    const { video, role, region: [left, top, right, bottom] } = side;
    this.#side = side;
    this.state = video.url ? "opening" : "closed";
    this.video.muted = true;
    const box = { left: percent(left), top: percent(top), right: percent(1 - right), bottom: percent(1 - bottom) };
    const frame = html("div.frame", {}, this.#still, this.video, html("div.region", { style: box }));
    frame.style.setProperty("--aspect", video.width / video.height || 16 / 9);
    this.node = html(`figure.screen.${role}${video.width ? "" : ".audio"}`, {},
      html("figcaption", {},
        html("div.legend", {}, roleTag(side), html("span.muted", {}, factsOf(video))),
        html("strong.name", { title: video.id }, video.name),
        video.folder && html("span.path.muted", {}, video.folder)),
      html("div.stage", {}, frame, this.#time, html("span.source", {}, "The file as it is now")),
      this.#note);
    this.#explain();
  }

  open(onChange) {
    if (this.state === "closed") return;
    const become = (state) => {
      this.state = state;
      this.#explain();
      onChange();
    };
    const opened = (origin) => {
      this.#origin = origin;
      this.#difference = this.#compare();
      become(this.#difference?.isSure ? "closed" : "open");
    };
    // A browser that knows only the file's sound reports no error.
    this.video.onloadedmetadata = () => (this.#side.video.width ? this.video.videoWidth || become("closed") : opened(0));
    // Our times count from the first frame, which a file may stamp with any time.
    this.#firstFrame = this.video.requestVideoFrameCallback?.((_, { mediaTime }) => opened(mediaTime));
    this.video.onerror = () => become("closed");
    this.video.onseeked = () => this.node.classList.toggle("live", this.#isLive);
    this.video.src = this.#side.video.url;
  }

  close() {
    this.video.onloadedmetadata = this.video.onerror = this.video.onseeked = null;
    this.video.cancelVideoFrameCallback?.(this.#firstFrame);
    this.video.removeAttribute("src");
    this.video.load(); // frees the decoder
  }

  show(time, moment, isLive) {
    this.#isLive = isLive;
    if (!isLive) this.node.classList.remove("live");
    const frame = frameOf(this.#side, moment);
    this.#still.hidden = !frame;
    if (frame) this.#still.src = frame;
    if (this.state === "open") this.time = time;
  }

  get time() {
    return this.video.currentTime - this.#origin;
  }

  set time(seconds) {
    this.video.currentTime = this.#origin + seconds;
  }

  tell(time) {
    this.#time.textContent = clock(time);
  }

  /** How the file differs from the one that was compared, as far as a browser tells. */
  #compare() {
    const [{ video }, { videoWidth: width, videoHeight: height, duration: end }] = [this.#side, this.video];
    // Where pixels are not square, a browser may stretch the one side where we shrink the other.
    const isOther = width < 0.98 * video.width || Math.abs(width / height / (video.width / video.height) - 1) > 0.02;
    if (isOther || width > 1.2 * video.width) return { isSure: isOther, words: `is ${width}×${height} now` };
    const slack = 0.5 + 0.02 * video.duration;
    const isShorter = end < video.duration - slack;
    if (video.damage || !(isShorter || (Number.isFinite(end) && end - this.#origin > video.duration + slack))) return null;
    // Its sound may simply outlast its pictures.
    return { isSure: isShorter, words: `lasts ${duration(end - this.#origin)} now` };
  }

  #explain() {
    const [{ video, frames }, difference] = [this.#side, this.#difference];
    const notes = [video.damage && `Damaged: ${video.damage}.`];
    if (!frames && video.width) notes.push("No frames: only the surest matches of a long report have them.");
    else if (!video.width && video.notDecoded) notes.push(`No sound: ${video.notDecoded}.`);
    else if (video.notDecoded) notes.push(`${video.fromIndex ? "Thumbnails from the index" : "No frames"}: ${video.notDecoded}.`);
    if (difference) {
      notes.push(`The file ${difference.words}, so it ${difference.isSure ? "was" : "may have been"} replaced after this page was made.`);
    } else if (video.url && this.state === "closed") notes.push("This browser cannot find or cannot play the file.");
    this.#note.textContent = notes.filter(Boolean).join(" ");
  }
}

class Player {
  #match;
  #screens;
  #shares;
  #share;
  #onMove;
  #opening;
  #animation = null;
  #isLive = false;
  #button = html("button.play.primary", { onclick: () => this.toggle() }, "Play both");
  #slider = html("input", { type: "range", min: 0, max: 1, step: 0.005, "aria-label": "Position in the match" });
  #moments;

  /** `onMove` gets the time in each video whenever it changes. */
  constructor(match, onMove) {
    this.#match = match;
    this.#onMove = onMove;
    this.#screens = [new Screen(match.query), new Screen(match.ref)];
    this.#shares = match.query.moments?.map((time) => shareAt(match, time)) ?? [0.5];
    this.#moments = this.#shares.map((share, moment) => this.#momentButton(share, moment));
    this.#slider.oninput = () => this.scrub(this.#slider.valueAsNumber);
    const hasFrames = [match.query, match.ref].some((side) => frameOf(side));
    this.node = html("section.player", {},
      html("div.screens", {}, this.#screens.map((screen) => screen.node)),
      html("div.transport", {},
        this.#button, this.#soundChoice(), this.#slider, hasFrames && html("div.moments", {}, this.#moments)));
    this.#share = this.#shares[this.#shares.length >> 1];
    this.#refresh();
    const open = () => this.#screens.forEach((screen) => screen.open(() => this.#refresh()));
    this.#opening = setTimeout(open, OPENING_DELAY_MS);
  }

  close() {
    clearTimeout(this.#opening);
    this.#pause();
    for (const screen of this.#screens) screen.close();
  }

  scrub(share) {
    this.#isLive = this.#playable;
    this.#seek(share);
  }

  /** Unless the files are on show, to the nearest stored frames: the two screens always show the same moment. */
  #seek(share) {
    const distances = this.#shares.map((stored) => Math.abs(stored - share));
    const moment = distances.indexOf(Math.min(...distances));
    this.#moveTo(this.#isLive ? share : this.#shares[moment]);
    const times = timesAt(this.#match, this.#share);
    this.#screens[0].show(times.query, moment, this.#isLive);
    this.#screens[1].show(times.ref, moment, this.#isLive);
  }

  toggle() {
    if (!this.#playable) return;
    if (this.#animation !== null) {
      this.#pause();
      this.#seek(this.#share);
      return;
    }
    this.scrub(this.#share > 0.99 ? 0 : this.#share);
    this.node.scrollIntoView({ block: "nearest" });
    this.#button.textContent = "Pause";
    // A pause that comes before the start rejects these.
    this.#screens[0].video.play().catch(() => {});
    if (this.#plays) this.#screens[1].video.play().catch(() => {});
    this.#follow();
  }

  get #playable() {
    return this.#screens.every((screen) => screen.state === "open");
  }

  /** Browsers do not play backwards, so the reference of a reversed copy is stepped by seeking. */
  get #plays() {
    return !this.#match.reversed;
  }

  #refresh() {
    if (!this.#playable) this.#pause();
    this.#isLive &&= this.#playable;
    this.#button.disabled = this.#slider.disabled = !this.#playable;
    this.#button.title = this.#playable ? "" : "Playback needs both files, in a format that this browser plays";
    this.#seek(this.#share);
  }

  #pause() {
    cancelAnimationFrame(this.#animation);
    this.#animation = null;
    this.#button.textContent = "Play both";
    for (const screen of this.#screens) screen.video.pause();
  }

  /** The query leads. The reference closes a small gap by its rate, and a large one by seeking. */
  #follow() {
    const [leader, follower] = this.#screens;
    const { query, ref } = this.#match;
    this.#moveTo(shareAt(this.#match, leader.time));
    if (this.#share === 1 || leader.video.ended) {
      this.#pause();
      this.#seek(0.995); // the end itself is the first moment that is not copied
      return;
    }
    const due = timesAt(this.#match, this.#share).ref;
    const [behind, speed] = [due - follower.time, ref.seconds / query.seconds];
    if (!follower.video.seeking) {
      if (!this.#plays || Math.abs(behind) > MOST_DRIFT_SECONDS * Math.max(1, speed)) follower.time = due;
      else follower.video.playbackRate = clamp(speed + Math.round(20 * behind) / 10, ...PLAYBACK_RATES);
    }
    this.#animation = requestAnimationFrame(() => this.#follow());
  }

  #moveTo(share) {
    const times = timesAt(this.#match, share);
    this.#share = this.#slider.value = share;
    this.#moments.forEach((button, moment) => button.setAttribute("aria-pressed", !this.#isLive && this.#shares[moment] === share));
    this.#screens[0].tell(times.query);
    this.#screens[1].tell(times.ref);
    this.#onMove(times);
  }

  #soundChoice() {
    const { query, ref, signal } = this.#match;
    const options = [["No sound", ""], ["Hear the first", query.role], ["Hear the second", ref.role]];
    const choice = html("select.listen", { "aria-label": "Sound" }, options.map(([text, value]) => new Option(text, value)));
    const apply = () => [query, ref].forEach(({ role }, at) => (this.#screens[at].video.muted = choice.value !== role));
    choice.value = listening ?? (signal === "picture" ? "" : query.role);
    choice.onchange = () => {
      listening = choice.value;
      apply();
    };
    apply();
    return choice;
  }

  #momentButton(share, moment) {
    const frames = [this.#match.query, this.#match.ref].map((side) => frameOf(side, moment));
    const onclick = () => {
      this.#pause();
      this.#isLive = false;
      this.#seek(share);
    };
    return html("button.moment", { onclick, "aria-label": `Frames at ${clock(timesAt(this.#match, share).query)}` },
      frames.map((src) => (src ? html("img", { src, alt: "" }) : html("span"))));
  }
}
