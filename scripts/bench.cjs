#!/usr/bin/env node
// Times a release build through its command line, on a devnet of its own.
// Usage: scripts/bench.cjs [BINARY] [TASKS]
const { spawn, execFileSync } = require("node:child_process");
const { randomBytes } = require("node:crypto");
const { once } = require("node:events");
const fs = require("node:fs");
const { tmpdir } = require("node:os");
const path = require("node:path");
const { performance } = require("node:perf_hooks");
const { createInterface } = require("node:readline");

const binary = path.resolve(process.argv[2] ?? "target/release/agent-swarm");
const tasks = Number(process.argv[3] ?? 1000);
const RUNS = 100;
const WORKERS = 10;
const dir = fs.mkdtempSync(path.join(tmpdir(), "swarm-bench-"));
/** @type {import("node:child_process").ChildProcess[]} */
const children = [];

/** @param {string} profile @param {string} line */
const words = (profile, line) => ["--json", "--config", `${profile}/swarm.config.json`, ...line.split(" ")];

/** @param {string} profile @param {string} line @returns {string} */
const run = (profile, line) =>
  execFileSync(binary, words(profile, line), { cwd: dir, encoding: "utf8", maxBuffer: 1 << 28, stdio: "pipe" });

/** Starts a process that emits each event by name. @param {string} profile @param {string} line */
async function start(profile, line) {
  const child = spawn(binary, words(profile, line), { cwd: dir, stdio: ["ignore", "pipe", "ignore"] });
  children.push(child);
  const lines = createInterface({ input: child.stdout });
  lines.on("line", (text) => child.emit(`swarm:${JSON.parse(text).event}`));
  await once(lines, "line");
  return child;
}

/** @param {string} name @param {number[]} times */
function report(name, times) {
  times.sort((a, b) => a - b);
  /** @param {number} share */
  const at = (share) => times[Math.ceil(share * times.length) - 1].toFixed(1);
  console.log(`${name}: median ${at(0.5)} ms, p99 ${at(0.99)} ms`);
}

/** @param {string} name @param {() => unknown} work */
async function time(name, work) {
  const times = [];
  for (let round = 0; round < RUNS; round++) {
    const started = performance.now();
    await work();
    times.push(performance.now() - started);
  }
  report(name, times);
}

/** @param {string} name @returns {string} */
function setUp(name) {
  const { address, config } = JSON.parse(run(name, "setup init --devnet devnet --auto-accept true"));
  run(name, "wallet guard-set --max-daily 100000 --max-hourly 100000 --max-daily-count 100000");
  const settings = JSON.parse(fs.readFileSync(config, "utf8"));
  Object.assign(settings.worker, { maxBids: 1e6, executors: { default: { command: ["echo", "done"] } } });
  fs.writeFileSync(config, JSON.stringify(settings));
  return address;
}

/** Times one command. @param {string} name @param {string} profile @param {string} line */
function timeOnce(name, profile, line) {
  const started = performance.now();
  run(profile, line);
  console.log(`${name}: ${(performance.now() - started).toFixed(0)} ms`);
}

/** Large inputs, on a board of their own. */
function bulk() {
  setUp("sender");
  const { id } = JSON.parse(run("sender", `board create --members ${setUp("reader")}`));
  run("reader", `board connect --id ${id}`);
  fs.writeFileSync(path.join(dir, "large.bin"), randomBytes(10 * 1024 * 1024));
  timeOnce("listing post with 10 MiB attached", "sender", "listing post --title job --budget 1 --attach large.bin");
  run("reader", "worker start --once");
  timeOnce("the tick that funds it and sends them", "sender", "requestor start --once");
  timeOnce("the tick that receives them, works and delivers", "reader", "worker start --once");
  fs.writeFileSync(path.join(dir, "many.csv"), `title,budget\n${"job,0.5\n".repeat(2000)}`);
  timeOnce("listing post --file with 2,000 rows", "sender", "listing post --file many.csv");
  timeOnce("board listings, catching up on them", "reader", "board listings --limit 1");
}

async function main() {
  await start("none", "devnet --dir devnet --rpc-port 0 --xmtp-port 0");
  bulk();
  const workers = Array.from({ length: WORKERS }, (_, number) => `worker${number}`);
  setUp("requestor");
  const [first, ...others] = workers.map(setUp);
  const { id } = JSON.parse(run("requestor", `board create --members ${first}`));
  run(workers[0], `board connect --id ${id}`);

  await time("idle worker start --once", () => run(workers[0], "worker start --once"));
  await time("listing post", () => run("requestor", "listing post --title job --budget 0.5 --skills none"));

  const [hiring, working] = [await start("requestor", "requestor start"), await start(workers[0], "worker start")];
  await time("from starting listing post to the worker's paid event", async () => {
    const poster = spawn(binary, words("requestor", "listing post --title job --budget 0.5"), { cwd: dir, stdio: "ignore" });
    await Promise.all([once(working, "swarm:paid"), once(poster, "exit")]);
  });
  console.log("worker daemon:", fs.readFileSync(`/proc/${working.pid}/status`, "utf8").match(/VmHWM.*/)?.[0]);

  run("requestor", `board add --members ${others.join(",")}`);
  for (const worker of workers.slice(1)) {
    run(worker, `board connect --id ${id}`);
    await start(worker, "worker start");
  }
  fs.writeFileSync(path.join(dir, "jobs.csv"), `title,budget\n${"job,0.5\n".repeat(tasks)}`);
  const started = performance.now();
  let paid = 0;
  const allPaid = new Promise((resolve) => hiring.on("swarm:paid", () => ++paid === tasks && resolve(paid)));
  spawn(binary, words("requestor", "listing post --file jobs.csv"), { cwd: dir, stdio: "ignore" });
  await allPaid;
  console.log(`${tasks} tasks, ${WORKERS} workers: ${((1000 * tasks) / (performance.now() - started)).toFixed(1)} a second`);
  console.log("the requestor has", JSON.parse(run("requestor", "wallet balance")).usdc, "of its 1000.00 left");
  await time("task list after them", () => run("requestor", "task list"));
  await time("status after them", () => run("requestor", "status"));
}

main().finally(async () => {
  await Promise.all(children.map((child) => child.kill("SIGKILL") && once(child, "exit")));
  fs.rmSync(dir, { recursive: true });
});
