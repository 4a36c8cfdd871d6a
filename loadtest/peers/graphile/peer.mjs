// Graphile Worker as a peer, with the batching settings of its performance page.

import console from "node:console";
import { once } from "node:events";
import { createRequire } from "node:module";
import { performance } from "node:perf_hooks";
import process from "node:process";

const BULK = 5000;

// The load test installs it in the working folder, outside the checkout.
const { Logger, makeWorkerUtils, run } = createRequire(`${process.cwd()}/`)("graphile-worker");

const worker = {
  connectionString: process.env.DATABASE_URL,
  concurrentJobs: Number(process.env.SLOTS),
  maxPoolSize: Number(process.env.SLOTS) + 1,
  localQueue: { size: Number(process.env.LOCAL_QUEUE) },
  completeJobBatchDelay: 0,
  failJobBatchDelay: 0,
  logger: new Logger(() => () => {}),
};

/** @param {number} tasks */
async function fill(tasks) {
  const utils = await makeWorkerUtils({ preset: { worker } });
  await utils.migrate();
  const began = performance.now();
  for (let first = 0; first < tasks; first += BULK) {
    const length = Math.min(BULK, tasks - first);
    await utils.addJobs(Array.from({ length }, (_, n) => ({ identifier: "probe", payload: { number: first + n } })));
  }
  console.log(`filled in ${(performance.now() - began) / 1000}`);
  await utils.release();
}

/** @param {number} expected */
async function work(expected) {
  let handled = 0;
  /** @param {{due?: number}} payload */
  const probe = ({ due }) => {
    if (due) console.log(`late ${due} ${(performance.timeOrigin + performance.now()) * 1000 - due}`);
    if (++handled % expected === 0) console.log("handled all");
  };
  console.log("loaded");
  await once(process.stdin, "data");
  await run({ preset: { worker }, taskList: { probe }, parsedCronItems: [], noHandleSignals: true });
}

await (process.argv[2] === "fill" ? fill : work)(Number(process.argv[3]));
