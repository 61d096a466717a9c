#!/usr/bin/env node
// Lets forge use the npm compiler as if it were a native solc.
"use strict";

const { text } = require("node:stream/consumers");
/** @type {{ version(): string, compile(input: string): string }} */
const solc = require("solc");

/**
 * @param {string[]} args
 * @returns {Promise<void>}
 */
async function main(args) {
  if (args.includes("--version")) {
    console.log(`Version: ${solc.version().replace(".Emscripten.clang", "")}`);
  } else if (args.includes("--standard-json")) {
    // No process.exit() after this: it could cut piped output short.
    process.stdout.write(solc.compile(await text(process.stdin)));
  } else {
    console.error("solc.cjs: only --version and --standard-json are supported");
    process.exitCode = 2;
  }
}

main(process.argv.slice(2));
