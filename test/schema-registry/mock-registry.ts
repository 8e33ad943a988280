import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, vi } from 'vitest';
import { createDecoder, createEncoder, type DecoderOptions } from '../../src/schema-registry/index.js';
import { Subjects } from './subjects.js';

export type Respond = (response: ServerResponse, request: IncomingMessage) => void;

export interface MockRegistry {
  url: string;
  /** By path, with or without its query. */
  answers: Record<string, unknown>;
  requests: IncomingMessage[];
  /** Answers in the registry's place while it is set. */
  respond?: Respond;
  close(): Promise<void>;
}

export function reply(status: number, body: unknown): Respond {
  return (response) => response.writeHead(status).end(typeof body === 'string' ? body : JSON.stringify(body));
}

export async function startRegistry(answers: Record<string, unknown> = {}): Promise<MockRegistry> {
  const server = createServer((request, response) => {
    registry.requests.push(request);
    const [path] = String(request.url).split('?');
    const missing = reply(404, { error_code: path.startsWith('/subjects') ? 40401 : 40403, message: 'Not found' });
    const answer = String(request.url) in answers ? answers[String(request.url)] : answers[path];
    (registry.respond ?? (answer ? reply(200, answer) : missing))(response, request);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const registry: MockRegistry = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    answers,
    requests: [],
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
  onTestFinished(registry.close);
  return registry;
}

export function framed(id: number, payload: string | ArrayLike<number> = []): Buffer {
  const prefix = Buffer.alloc(5);
  prefix.writeInt32BE(id, 1);
  return Buffer.concat([prefix, typeof payload === 'string' ? Buffer.from(payload) : Buffer.from(payload)]);
}

/** Stops the clock by which failures expire, and returns what moves it. */
export function holdClock(): (ms: number) => void {
  let nowMs = performance.now();
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => nowMs);
  onTestFinished(() => spy.mockRestore());
  return (ms) => void (nowMs += ms);
}

export async function failure(promise: Promise<unknown>): Promise<string> {
  return promise.then(
    () => expect.unreachable('it did not fail'),
    (error: Error) => `${error.name}: ${error.message}`,
  );
}

/** `named` are the schemas that can be referred to, each with the names that it refers to. `a@2` is another `a`. */
export async function decoderFor(
  schemaType: string,
  schema: unknown,
  refers: string[] = [],
  named: Record<string, [unknown, ...string[]]> = {},
  options: Partial<DecoderOptions> = {},
) {
  const answer = (body: unknown, names: string[]) => ({
    schemaType,
    schema: schemaType === 'PROTOBUF' ? body : JSON.stringify(body),
    references: names.map((subject) => ({ name: subject.split('@')[0], subject, version: 1 })),
  });
  const { url, answers } = await startRegistry({ '/schemas/ids/1': answer(schema, refers) });
  for (const [name, [body, ...names]] of Object.entries(named)) {
    answers[`/subjects/${encodeURIComponent(name)}/versions/1`] = answer(body, names);
  }
  const { decode } = createDecoder({ url, ...options });
  return (payload: string | ArrayLike<number>) => decode(framed(1, payload));
}

/** A registry that keeps subjects, with an encoder and a decoder on it. */
export async function startSubjects() {
  const registry = await startRegistry();
  const subjects = new Subjects();
  const serve: Respond = (response, request) => void subjects.respond(response, request);
  registry.respond = serve;
  const { url } = registry;
  return { registry, subjects, serve, encoder: createEncoder({ url }), decoder: createDecoder({ url }) };
}
