// Image coordinates put the top left corner of the first pixel at 0, 0, as GeoJSON outlines do.
const NEAR_PX = 8;
const MOST_ZOOM = 64;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export default {
  props: {
    feed: String,
    tool: { type: String, default: "pan" },
    shapes: { type: Array, default: () => [] },
    spots: { type: Array, default: () => [] },
    selected: { type: Number, default: null },
  },
  emits: ["pick", "outline", "choose", "reshape"],
  template: `
    <div class="viewer" :data-feed="feed" :data-subject="facts.subject">
      <div class="viewer-head">
        <span class="viewer-caption">{{ shown ? facts.caption : "" }}</span>
        <span v-if="shown && facts.badge" class="tag" :class="facts.caution ? 'warn' : 'good'">{{ facts.badge }}</span>
        <span class="viewer-place">{{ place }}</span>
        <button v-if="shown" title="Fit (0)" @click="fit">{{ zoom === 1 ? "Fit" : zoom.toFixed(1) + "×" }}</button>
      </div>
      <div ref="stage" class="viewer-stage" :class="'tool-' + tool" @wheel.prevent="wheel" @pointerdown="down"
           @pointermove="move" @pointerup="up" @pointercancel="drag = null" @pointerleave="pointer = null"
           @dblclick="tool === 'draw' ? close() : null" @contextmenu.prevent>
        <canvas ref="canvas"></canvas>
        <svg v-if="shown">
          <g v-for="(shape, at) in outlines" :style="{ color: shape.colour }" :class="{ chosen: at === selected }">
            <path class="halo" :d="path(shape.rings)" />
            <path class="outline" :d="path(shape.rings)" :data-shape="at" />
            <text v-bind="nameplace(shape)">{{ shape.name }}</text>
          </g>
          <circle v-for="(corner, at) in handles" class="handle" r="4" v-bind="centre(corner)" :data-corner="at" />
          <polyline v-if="sketch.length" class="sketch" :points="[...sketch, pointer || sketch[0]].map(toScreen).join(' ')" />
          <g v-for="spot in spots" :style="{ color: spot.colour }">
            <circle class="halo" r="6" v-bind="centre([spot.x + 0.5, spot.y + 0.5])" />
            <circle class="spot" r="6" v-bind="centre([spot.x + 0.5, spot.y + 0.5])" />
          </g>
        </svg>
        <div v-else class="viewer-empty">{{ facts.caption }}</div>
      </div>
      <div class="viewer-foot">
        <template v-if="shown">
          <span class="scale"><i :style="{ width: bar.width + 'px' }"></i>{{ bar.text }}</span>
          <span v-for="(colour, name) in facts.legend"><b :style="{ background: colour }"></b>{{ name }}</span>
          <span v-if="facts.ramp" class="ramp">{{ facts.ramp.quantity }} <em>{{ facts.ramp.low }}</em>
            <b :style="{ background: 'linear-gradient(90deg,' + facts.ramp.colours + ')' }"></b>
            <em>{{ facts.ramp.high }}</em></span>
        </template>
      </div>
    </div>`,
  data: () => ({
    facts: {},
    shown: false,
    size: [1, 1],
    zoom: 1,
    middle: [0.5, 0.5],
    pointer: null,
    drag: null,
    sketch: [],
    reshaped: null,
  }),
  computed: {
    extent() {
      return this.shown ? [this.facts.shape[1], this.facts.shape[0]] : [1, 1];
    },
    // Screen pixels for each image pixel, across and down: a push-broom's pixels are not square.
    scale() {
      const [down, across] = this.facts.pixel_size_um || [1, 1];
      const tall = down / across;
      const fitted = Math.min(this.size[0] / this.extent[0], this.size[1] / (this.extent[1] * tall));
      return [fitted * this.zoom, fitted * this.zoom * tall];
    },
    origin() {
      return [0, 1].map((axis) => this.size[axis] / 2 - this.middle[axis] * this.extent[axis] * this.scale[axis]);
    },
    bar() {
      const micrometres = this.facts.pixel_size_um?.[1];
      const each = (micrometres || 1) / this.scale[0];
      const decade = 10 ** Math.floor(Math.log10(90 * each));
      const length = Number(([5, 2, 1].find((n) => n * decade <= 90.001 * each) * decade).toPrecision(1));
      const text = !micrometres ? `${length} px` : length >= 1000 ? `${length / 1000} mm` : `${length} µm`;
      return { width: length / each, text };
    },
    place() {
      return this.pointer && this.inside(this.pointer) ? this.pointer.map(Math.floor).join(", ") : "";
    },
    outlines() {
      return this.shapes.map((shape, at) => (this.reshaped?.at === at ? { ...shape, ...this.reshaped } : shape));
    },
    handles() {
      return (this.tool === "edit" && this.outlines[this.selected]?.rings.flat()) || [];
    },
  },
  watch: {
    origin() {
      this.paint();
    },
    tool() {
      this.sketch = [];
    },
  },
  mounted() {
    this.leaving = new AbortController();
    this.observer = new ResizeObserver(([{ contentRect }]) => (this.size = [contentRect.width, contentRect.height]));
    this.observer.observe(this.$refs.stage);
    document.addEventListener("keydown", this.key, { signal: this.leaving.signal });
    this.follow();
  },
  beforeUnmount() {
    this.observer.disconnect();
    this.leaving.abort();
  },
  methods: {
    async follow() {
      const { signal } = this.leaving;
      while (!signal.aborted) {
        try {
          if (document.hidden || !window.socket?.connected) {
            await pause(100);
            continue;
          }
          const address = `${window.path_prefix}/picture/${this.feed}?after=${this.facts.version ?? ""}`;
          const answer = await fetch(address, { signal });
          if (answer.status === 204) continue;
          const [facts, blob] = [JSON.parse(answer.headers.get("X-Facts")), await answer.blob()];
          if (!answer.ok) throw new Error(answer.statusText);
          this.take(facts, blob.size ? await createImageBitmap(blob) : null);
        } catch {
          // An old picture must not pass for the present one.
          if (!signal.aborted) this.take({ caption: "The picture could not be fetched." }, null);
          await pause(1000);
        }
      }
    },
    take(facts, bitmap) {
      if (facts.subject !== this.facts.subject) {
        this.fit();
        this.sketch = [];
      }
      this.bitmap?.close();
      [this.bitmap, this.facts, this.shown] = [bitmap, Object.freeze(facts), Boolean(bitmap)];
      // New facts give a new origin, whose watcher paints.
      this.$nextTick(() => this.$el.dispatchEvent(new CustomEvent("shown", { detail: facts, bubbles: true })));
    },
    paint() {
      const canvas = this.$refs.canvas;
      if (!canvas) return;
      const [width, height] = this.size.map((side) => Math.round(side * devicePixelRatio));
      if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
      const pen = canvas.getContext("2d");
      pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
      pen.clearRect(0, 0, ...this.size);
      if (!this.bitmap) return;
      const { step } = this.facts;
      pen.imageSmoothingEnabled = this.scale[0] * step < 4;
      const corner = this.toScreen([(1 - step) / 2, (1 - step) / 2]);
      const sides = [this.bitmap.width, this.bitmap.height].map((side, axis) => side * step * this.scale[axis]);
      pen.drawImage(this.bitmap, ...corner, ...sides);
    },
    toScreen(point) {
      return point.map((value, axis) => this.origin[axis] + value * this.scale[axis]);
    },
    toImage(event) {
      const { left, top } = this.$refs.stage.getBoundingClientRect();
      return [event.clientX - left, event.clientY - top].map((at, axis) => (at - this.origin[axis]) / this.scale[axis]);
    },
    inside(point) {
      return this.shown && point.every((value, axis) => value >= 0 && value < this.extent[axis]);
    },
    within(point) {
      return point.map((value, axis) => Math.round(100 * Math.min(Math.max(value, 0), this.extent[axis])) / 100);
    },
    apart(one, other) {
      return Math.hypot(...one.map((value, axis) => (value - other[axis]) * this.scale[axis]));
    },
    centre(point) {
      const [cx, cy] = this.toScreen(point);
      return { cx, cy };
    },
    nameplace(shape) {
      const [x, y] = this.toScreen(shape.rings[0].reduce((top, point) => (point[1] < top[1] ? point : top)));
      return { x, y: y - 8 };
    },
    path(rings) {
      return rings.map((ring) => `M${ring.map(this.toScreen).join("L")}Z`).join("");
    },
    fit() {
      [this.zoom, this.middle] = [1, [0.5, 0.5]];
    },
    zoomBy(factor, about) {
      const zoom = Math.min(Math.max(this.zoom * factor, 1), MOST_ZOOM);
      if (zoom === 1) return this.fit();
      const fixed = about ? about.map((value, axis) => value / this.extent[axis]) : this.middle;
      this.lookAt(this.middle.map((value, axis) => fixed[axis] + ((value - fixed[axis]) * this.zoom) / zoom));
      this.zoom = zoom;
    },
    lookAt(middle) {
      this.middle = middle.map((value) => Math.min(Math.max(value, 0), 1));
    },
    wheel(event) {
      this.zoomBy(event.deltaY < 0 ? 1.25 : 0.8, this.toImage(event));
    },
    key(event) {
      if (event.target.closest?.("input, textarea") || event.ctrlKey || event.metaKey) return;
      const actions = {
        "+": () => this.zoomBy(1.5),
        "=": () => this.zoomBy(1.5),
        "-": () => this.zoomBy(1 / 1.5),
        0: this.fit,
        Enter: this.close,
        Escape: () => (this.sketch = []),
        Backspace: () => this.sketch.pop(),
      };
      actions[event.key]?.();
    },
    down(event) {
      if (!this.shown) return;
      document.activeElement?.blur();
      const { shape, corner } = event.target.dataset;
      const from = this.toImage(event);
      const tool = event.button === 0 ? this.tool : "pan";
      this.drag = { from, tool, moved: false, start: [event.clientX, event.clientY], pan: tool !== "draw" };
      if (tool === "edit" && (shape ?? corner) !== undefined) {
        const at = corner === undefined ? Number(shape) : this.selected;
        Object.assign(this.drag, { at, pan: false, corner: corner && this.handles[corner] });
      }
      if (tool === "edit") this.$emit("choose", { position: this.drag.at ?? null });
      this.$refs.stage.setPointerCapture(event.pointerId);
    },
    move(event) {
      const [point, drag] = [this.toImage(event), this.drag];
      this.pointer = point;
      if (!drag) return;
      drag.moved ||= Math.hypot(event.clientX - drag.start[0], event.clientY - drag.start[1]) > 4;
      if (!drag.moved) return;
      const shift = point.map((value, axis) => value - drag.from[axis]);
      if (drag.pan) {
        if (this.zoom > 1) this.lookAt(this.middle.map((value, axis) => value - shift[axis] / this.extent[axis]));
      } else if (drag.tool === "draw") {
        if (!this.sketch.length) this.sketch.push(this.within(drag.from));
        if (this.apart(point, this.sketch.at(-1)) > NEAR_PX) this.sketch.push(this.within(point));
      } else {
        const carried = (corner) =>
          drag.corner && String(corner) !== String(drag.corner)
            ? corner
            : this.within(corner.map((value, axis) => value + shift[axis]));
        this.reshaped = { at: drag.at, rings: this.shapes[drag.at].rings.map((ring) => ring.map(carried)) };
      }
    },
    up(event) {
      const [point, drag, reshaped] = [this.toImage(event), this.drag, this.reshaped];
      this.drag = null;
      if (drag?.tool === "pick" && !drag.moved && this.inside(point)) {
        this.$emit("pick", { x: Math.floor(point[0]), y: Math.floor(point[1]), keep: event.shiftKey });
      } else if (drag?.tool === "draw") {
        const last = this.sketch.at(-1);
        if (drag.moved || (this.sketch.length > 2 && this.apart(point, this.sketch[0]) < NEAR_PX)) this.close();
        else if (!last || this.apart(point, last) > 2) this.sketch.push(this.within(point));
      } else if (drag?.moved && reshaped) {
        this.$emit("reshape", { position: reshaped.at, rings: reshaped.rings });
        // By then the saved outline has come back, or the change was refused.
        setTimeout(() => this.reshaped === reshaped && (this.reshaped = null), 600);
      }
    },
    close() {
      if (this.sketch.length > 2) this.$emit("outline", { ring: this.sketch });
      this.sketch = [];
    },
  },
};
