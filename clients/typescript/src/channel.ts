// The connection to a server: its address, TLS, token, deadlines and retries.

import { readFileSync } from "node:fs";
import { Channel, ChannelCredentials, type ChannelOptions } from "@grpc/grpc-js";
import { type ClientMiddleware, Metadata } from "nice-grpc";

export interface Options {
  /** HOST:PORT, or grpcs://HOST:PORT for TLS. Default: HARDBANK_SERVER, or 127.0.0.1:7870. */
  server?: string;
  /** Default: HARDBANK_TOKEN. */
  token?: string;
  /** Use TLS, and trust this PEM file. Default: HARDBANK_TLS_CA. */
  tlsCa?: string;
  /** The name to expect in the certificate, when it is not the host. Default: HARDBANK_TLS_SERVER_NAME. */
  tlsServerName?: string;
}

const retryPolicy = {
  maxAttempts: 5,
  initialBackoff: "0.2s",
  maxBackoff: "4s",
  backoffMultiplier: 3,
  retryableStatusCodes: ["UNAVAILABLE"],
};

const serviceConfig = {
  loadBalancingConfig: [{ round_robin: {} }],
  methodConfig: [
    { name: [{}], timeout: "900s", retryPolicy },
    // These last as long as their work does.
    { name: [{ service: "hardbank.v1.OrchestratorService", method: "WatchCampaign" }], retryPolicy },
    { name: [{ service: "hardbank.v1.MaterialsService", method: "UploadMedia" }] },
    { name: ["CreateBackup", "RestoreBackup"].map((method) => ({ service: "hardbank.v1.OpsService", method })) },
  ],
};

export function openChannel({
  server = process.env.HARDBANK_SERVER || "127.0.0.1:7870",
  tlsCa = process.env.HARDBANK_TLS_CA,
  tlsServerName = process.env.HARDBANK_TLS_SERVER_NAME,
}: Options): Channel {
  const settings: ChannelOptions = {
    "grpc.service_config": JSON.stringify(serviceConfig),
    "grpc.service_config_disable_resolution": 1,
    "grpc.max_receive_message_length": 32 * 1024 * 1024,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
  };
  let credentials = ChannelCredentials.createInsecure();
  if (tlsCa || server.startsWith("grpcs://")) {
    credentials = ChannelCredentials.createSsl(tlsCa ? readPem(tlsCa) : null);
    if (tlsServerName) settings["grpc.ssl_target_name_override"] = tlsServerName;
  }
  return new Channel(server.replace(/^grpcs?:\/\//, ""), credentials, settings);
}

/** Adds the token to every call. gRPC's own call credentials would need TLS. */
export function bearing({ token = process.env.HARDBANK_TOKEN ?? "" }: Options): ClientMiddleware {
  const secret = token.trim();
  // gRPC would refuse anything else with an error that quotes it.
  if (!/^[!-~]{0,512}$/.test(secret)) throw new Error("a token must be one word of up to 512 ASCII characters");
  return async function* (call, options) {
    const metadata = Metadata(options.metadata);
    if (secret) metadata.set("authorization", `Bearer ${secret}`);
    return yield* call.next(call.request, { ...options, metadata });
  };
}

function readPem(path: string): Buffer {
  const content = readFileSync(path);
  if (!content.includes("-----BEGIN ")) throw new Error(`${path} is not a PEM file`);
  return content;
}
