// A list box that holds elements only for the rows in view.

const ROW_HEIGHT = 76;
const SPARE_ROWS = 4;

class List {
  #items = [];
  #selected = -1;
  #rows = new Map();
  #row;
  #box;
  #sheet = html("div.sheet");
  #onSelect;

  constructor(box, onSelect) {
    this.#box = box;
    this.#onSelect = onSelect;
    box.append(this.#sheet);
    box.addEventListener("scroll", () => this.#draw());
    new ResizeObserver(() => this.#draw()).observe(box);
  }

  /** `row` gives the children of an item's row. */
  show(items, row, place) {
    this.#items = items;
    this.#row = row;
    this.#rows.clear();
    this.#sheet.replaceChildren();
    this.#sheet.style.height = `${items.length * ROW_HEIGHT}px`;
    this.#select(place);
  }

  get place() {
    return this.#selected;
  }

  get item() {
    return this.#items[this.#selected];
  }

  step(rows) {
    this.#select(this.#selected + rows);
  }

  /** Says whether the key is one that moves the selection. */
  press(key) {
    const page = Math.max(1, Math.floor(this.#box.clientHeight / ROW_HEIGHT));
    const all = this.#items.length;
    const rows = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: all, Home: -all }[key];
    if (rows) this.step(rows);
    return Boolean(rows);
  }

  #select(place) {
    const box = this.#box;
    this.#selected = clamp(place, 0, this.#items.length - 1);
    const top = this.#selected * ROW_HEIGHT;
    box.scrollTop = clamp(box.scrollTop, top + ROW_HEIGHT - box.clientHeight, top);
    box.setAttribute("aria-activedescendant", this.#items.length ? `row-${this.#selected}` : "");
    this.#draw();
    this.#onSelect(this.item);
  }

  #draw() {
    const { scrollTop, clientHeight } = this.#box;
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const stop = Math.min(this.#items.length, Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS);
    for (const [place, row] of this.#rows) {
      if (place >= first && place < stop) continue;
      row.remove();
      this.#rows.delete(place);
    }
    for (let place = first; place < stop; place++) {
      if (!this.#rows.has(place)) this.#rows.set(place, this.#sheet.appendChild(this.#build(place)));
      this.#rows.get(place).setAttribute("aria-selected", place === this.#selected);
    }
  }

  #build(place) {
    const attributes = {
      id: `row-${place}`,
      role: "option",
      "aria-posinset": place + 1,
      "aria-setsize": this.#items.length,
      style: { top: `${place * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` },
      onclick: () => this.#select(place),
    };
    return html("div.row", attributes, this.#row(this.#items[place]));
  }
}
