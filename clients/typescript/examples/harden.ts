// Hardens a bank against a solver, and then compares that solver with `local` on the whole bank.
//
//     node dist/examples/harden.js BANK.json SOLVER

import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { parse } from "node:path";
import { Client, reasonOf, v1 } from "hardbank";

type Request = Parameters<Client["orchestrator"]["createCampaign"]>[0];

async function complete(client: Client, request: Request): Promise<v1.Campaign> {
  // The id makes a retry safe: it cannot start a second campaign.
  const started = await client.orchestrator.createCampaign({ ...request, requestId: randomUUID() });
  const campaign = await client.wait(started.campaign!.campaignId);
  if (campaign.state !== v1.CampaignState.CAMPAIGN_STATE_COMPLETED) {
    throw new Error(`${campaign.campaignId} is ${v1.CampaignState[campaign.state]}: ${campaign.stateReason}`);
  }
  return campaign;
}

async function main(client: Client, file: string, spec: string): Promise<void> {
  const questions = JSON.parse(readFileSync(file, "utf8")).map(v1.Question.fromJSON);
  const { bankId, name, questionCount } = await client.uploadBank(parse(file).name, questions);

  const hardened = await complete(client, { harden: { bankId, solver: { spec }, settings: { maxRounds: 1 } } });
  console.log(`Kept ${hardened.outputBank!.questionCount} of ${questionCount} questions in ${hardened.campaignId}`);
  for await (const { questionId, question } of client.questions(hardened.outputBank!.bankId)) {
    console.log(`  ${questionId}: ${question}`);
  }

  // Two periods of one target. The first becomes the baseline of the second.
  await complete(client, { evaluate: { bankId, target: name, solver: { spec: "local" } } });
  const { campaignId } = await complete(client, { evaluate: { bankId, target: name, solver: { spec } } });
  const { comparison } = await client.comparison.getComparison({ campaignId, wait: true });
  const change = comparison?.paired?.overall;
  if (!comparison || !change) throw new Error(`${campaignId} has no baseline: ${comparison?.notes.join(" ")}`);
  console.log(`${campaignId} against ${comparison.baselineCampaignId}: ${change.gained} gained, ${change.lost} lost`);
  console.log(comparison.narrative?.summary ?? "");
}

const [file, spec] = process.argv.slice(2);
if (!file || !spec) {
  console.error("usage: harden.js BANK.json SOLVER");
  process.exit(2);
}
let client: Client | undefined;
try {
  await main((client = new Client()), file, spec);
} catch (error) {
  console.error(`${reasonOf(error) ?? "Error"}: ${(error as Error).message}`);
  process.exitCode = 1;
} finally {
  client?.close();
}
