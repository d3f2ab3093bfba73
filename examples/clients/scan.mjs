// Scans from Node 20 or later, with no packages: BANDLOOM_HTTP=BASE_ADDRESS node scan.mjs [BANDS]
// `bandloom status --json` gives the base address under "http".
const base = process.env.BANDLOOM_HTTP;
const bands = process.argv[2] ?? "500:600:50";

async function send(command, fields = {}, query = "") {
  const response = await fetch(`${base}/${command}${query}`, {
    method: "POST",
    headers: { "Idempotency-Key": crypto.randomUUID() },
    body: JSON.stringify(fields),
  });
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function* events() {
  let text = "";
  for await (const piece of (await fetch(`${base}/stream`)).body.pipeThrough(new TextDecoderStream())) {
    const blocks = (text + piece).split("\n\n");
    text = blocks.pop();
    for (const block of blocks) yield JSON.parse(block.slice(block.indexOf("data: ") + 6));
  }
}

let job = await (await send("scan", { bands, subject: "from Node" })).json();
for await (const event of events()) {
  if (event.job?.id === job.id && ["complete", "aborted", "failed"].includes(event.job.state)) {
    job = event.job;
    break;
  }
}

const frame = await send("frame", { scan: job.id, number: 0 }, "?array=0");
const counts = new Uint16Array(await frame.arrayBuffer());
const spectrum = await (await send("spectrum", { scan: job.id, x: 10, y: 10 })).json();
console.log(JSON.stringify({
  scan: job.id,
  state: job.state,
  shape: JSON.parse(frame.headers.get("X-Shape")),
  total_counts: counts.reduce((sum, count) => sum + count, 0),
  reflectance: spectrum.values,
}));
