import { setTimeout as sleep } from "node:timers/promises";
import { type Channel, ClientError, createClientFactory, Status } from "nice-grpc";
import { errorDetailsClientMiddleware, RichClientError } from "nice-grpc-error-details";

import { bearing, openChannel, type Options } from "./channel.js";
import * as v1 from "./generated/index.hardbank.v1.js";

const CHUNK_BYTES = 1024 * 1024;
const PATIENCE_MS = 60_000;

/** A stub for each service that people call, on one connection, which opens at the first call. */
export class Client {
  readonly orchestrator: v1.OrchestratorServiceClient;
  readonly verdictStore: v1.VerdictStoreServiceClient;
  readonly materials: v1.MaterialsServiceClient;
  readonly comparison: v1.ComparisonServiceClient;
  readonly review: v1.ReviewServiceClient;
  readonly access: v1.AccessServiceClient;
  readonly webhooks: v1.WebhookServiceClient;
  readonly ops: v1.OpsServiceClient;
  readonly #channel: Channel;

  constructor(options: Options = {}) {
    const stubs = createClientFactory().use(errorDetailsClientMiddleware).use(bearing(options));
    const channel = (this.#channel = openChannel(options));
    this.orchestrator = stubs.create(v1.OrchestratorServiceDefinition, channel);
    this.verdictStore = stubs.create(v1.VerdictStoreServiceDefinition, channel);
    this.materials = stubs.create(v1.MaterialsServiceDefinition, channel);
    this.comparison = stubs.create(v1.ComparisonServiceDefinition, channel);
    this.review = stubs.create(v1.ReviewServiceDefinition, channel);
    this.access = stubs.create(v1.AccessServiceDefinition, channel);
    this.webhooks = stubs.create(v1.WebhookServiceDefinition, channel);
    this.ops = stubs.create(v1.OpsServiceDefinition, channel);
  }

  /** Stores a bank of any size. The same name and questions always give the same bank. */
  async uploadBank(name: string, questions: Iterable<Partial<v1.Question>>): Promise<v1.Bank> {
    const { bank } = await this.verdictStore.uploadBank(chunks(name, questions));
    return bank!;
  }

  /** All of a bank's questions, in its order. */
  async *questions(bankId: string): AsyncGenerator<v1.Question> {
    let pageToken = "";
    do {
      const page = await this.verdictStore.listQuestions({ bankId, pageSize: 1000, pageToken });
      yield* page.questions;
      pageToken = page.nextPageToken;
    } while (pageToken);
  }

  /** The campaign once it has stopped, finished or not. It rides out a minute without a server. */
  async wait(campaignId: string, options: { signal?: AbortSignal } = {}): Promise<v1.Campaign> {
    let lostAt: number | undefined;
    for (;;) {
      try {
        let latest: v1.Campaign | undefined;
        for await (const { campaign } of this.orchestrator.watchCampaign({ campaignId }, options)) {
          latest = campaign;
          lostAt = undefined;
        }
        return latest!;
      } catch (error) {
        lostAt ??= performance.now();
        if (!isTransient(error) || performance.now() - lostAt > PATIENCE_MS) throw error;
        await sleep(1000, undefined, options);
      }
    }
  }

  close(): void {
    this.#channel.close();
  }
}

/** The stable reason of a refused call, such as "NO_SUCH_BANK". Undefined when no service gave one. */
export function reasonOf(error: unknown): string | undefined {
  if (!(error instanceof RichClientError)) return undefined;
  return error.extra.find((detail) => detail.$type === "google.rpc.ErrorInfo")?.reason;
}

/** A server that goes away in the middle of a stream can end it with any of these. */
function isTransient(error: unknown): boolean {
  if (!(error instanceof ClientError)) return false;
  const cutOff = !reasonOf(error) && [Status.CANCELLED, Status.INTERNAL].includes(error.code);
  return cutOff || error.code === Status.UNAVAILABLE;
}

async function* chunks(name: string, questions: Iterable<Partial<v1.Question>>) {
  let chunk: v1.Question[] = [];
  let bytes = 0;
  for (const given of questions) {
    const question = v1.Question.fromPartial(given);
    const size = v1.Question.encode(question).finish().length;
    if (chunk.length && bytes + size > CHUNK_BYTES) {
      yield { name, questions: chunk };
      [chunk, bytes] = [[], 0];
    }
    chunk.push(question);
    bytes += size;
  }
  yield { name, questions: chunk };
}
