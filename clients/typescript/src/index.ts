export { Client, reasonOf } from "./client.js";
export type { Options } from "./channel.js";
export * as v1 from "./generated/index.hardbank.v1.js";
