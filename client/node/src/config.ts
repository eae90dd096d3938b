import { readFileSync } from "node:fs";
import type { SecureClientSessionOptions } from "node:http2";
import { BlockList } from "node:net";
import { createSecureContext, type SecureContext } from "node:tls";
import type { Interceptor } from "@connectrpc/connect";
import type { Http2SessionOptions } from "@connectrpc/connect-node";
import { invalid } from "./error.js";

/** How to reach a server. */
export interface Config {
  /** "HOST:PORT" or "unix:PATH". By default TENSORD_ADDRESS, else 127.0.0.1:7070. */
  address: string;
  /** Sent with every call, unless it is empty. By default TENSORD_TOKEN. */
  token: string;
  /** Turns on TLS, as does any of the three files. By default TENSORD_TLS. */
  tls: boolean;
  /** A PEM file of authorities to trust in place of Node's. By default TENSORD_TLS_CA. */
  tlsCa: string;
  /** A PEM file that identifies this client. By default TENSORD_TLS_CERT. */
  tlsCert: string;
  /** The PEM file of that certificate's key. By default TENSORD_TLS_KEY. */
  tlsKey: string;
  /**
   * Lets the token go to other machines without TLS, as behind a service mesh. By default
   * TENSORD_ALLOW_PLAINTEXT_TOKENS.
   */
  allowPlaintextTokens: boolean;
  /**
   * How long a call is retried after its first failure; 0 turns retries off. By default
   * TENSORD_RETRY_SECONDS, else 120 seconds, or 30 until a server has answered this client.
   */
  retryWindowMs: number | undefined;
  /** Connect's interceptors, which see each attempt of each call. */
  interceptors: Interceptor[];
  /** Connect's options for pings, the time that connecting may take, and Node's own options. */
  http2: Http2SessionOptions & {
    connectTimeoutMs?: number;
    nodeOptions?: SecureClientSessionOptions;
  };
}

/** Fills in what `options` leaves out from the environment. */
export function configure(options: Partial<Config>): Config {
  const read = (name: string) => process.env[`TENSORD_${name}`] ?? "";
  const retrySeconds = read("RETRY_SECONDS");
  const config = {
    address: (options.address ?? read("ADDRESS")) || "127.0.0.1:7070",
    token: options.token ?? read("TOKEN").trim(),
    tls: options.tls ?? !["", "0", "false"].includes(read("TLS").toLowerCase()),
    tlsCa: options.tlsCa ?? read("TLS_CA"),
    tlsCert: options.tlsCert ?? read("TLS_CERT"),
    tlsKey: options.tlsKey ?? read("TLS_KEY"),
    allowPlaintextTokens:
      options.allowPlaintextTokens ?? /^(1|true)$/i.test(read("ALLOW_PLAINTEXT_TOKENS")),
    retryWindowMs:
      options.retryWindowMs ?? (retrySeconds ? 1000 * Number(retrySeconds) : undefined),
    interceptors: options.interceptors ?? [],
    http2: options.http2 ?? {},
  };
  if (!((config.retryWindowMs ?? 0) >= 0)) {
    throw invalid("TENSORD_RETRY_SECONDS and retryWindowMs take a number that is at least 0");
  }
  if (/[^!-~]/.test(config.token)) {
    throw invalid("the token may hold only printable ASCII, without spaces");
  }
  return config;
}

/** Returns the settings of TLS, or nothing for plain text. */
export function secureContext({ tls, tlsCa, tlsCert, tlsKey }: Config): SecureContext | undefined {
  if (!(tls || tlsCa || tlsCert || tlsKey)) return undefined;
  if (!tlsCert !== !tlsKey) throw invalid("a client certificate and its key go together");
  const read = (file: string) => (file ? readFileSync(file) : undefined);
  try {
    return createSecureContext({ ca: read(tlsCa), cert: read(tlsCert), key: read(tlsKey) });
  } catch (error) {
    throw invalid(`cannot set up TLS: ${error}`);
  }
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

/** Whether an address is a Unix socket, localhost or a loopback address. */
export function isLocal(address: string): boolean {
  const [, v4, v6] = /^(?:([0-9.]+)|\[([0-9a-f:.]+)\]):[0-9]+$/i.exec(address) ?? [];
  if (v4) return LOOPBACK.check(v4);
  if (v6) return LOOPBACK.check(v6, "ipv6");
  return address.startsWith("unix:") || /^localhost:[0-9]+$/i.test(address);
}
