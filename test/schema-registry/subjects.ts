import type { IncomingMessage, ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';

export interface Entry {
  schema: string;
  schemaType?: string;
  references?: { name: string; subject: string; version: number }[];
  ruleSet?: object;
}

/** What a registry's API does with subjects. It has no test hooks, so that the script for the fixtures can serve it too. */
export class Subjects {
  readonly #schemas: Entry[] = [];
  readonly #ids = new Map<string, number[]>();

  add(subject: string, entry: Entry): number {
    const id = this.#idOf(entry) || this.#schemas.push(entry);
    this.#ids.set(subject, [...new Set(this.#ids.get(subject)).add(id)]);
    return id;
  }

  /** `print` gives a schema's text in the format that was asked for. */
  async respond(response: ServerResponse, request: IncomingMessage, print = (text: string) => text): Promise<void> {
    const [, top, name, versions, version] = String(request.url).split('?')[0].split('/').map(decodeURIComponent);
    const posted = request.method === 'POST' ? ((await json(request)) as Entry) : undefined;
    const ids = this.#ids.get(name) ?? [];
    const send = (status: number, body: object) => void response.writeHead(status).end(JSON.stringify(body));
    if (posted && !/json$/.test(String(request.headers['content-type']))) return send(415, { error_code: 415 });
    if (posted && versions) return send(200, { id: this.add(name, posted) });
    const inSubject = posted
      ? ids.find((id) => id === this.#idOf(posted))
      : ids.at(version === 'latest' ? -1 : Number(version) - 1);
    const id = top === 'schemas' ? Number(versions) : inSubject;
    const entry = id && this.#schemas[id - 1];
    if (!entry) return send(404, { error_code: top === 'schemas' || posted ? 40403 : 40401 });
    const place = top === 'subjects' && { subject: name, id, version: ids.indexOf(id) + 1 };
    send(200, { ...entry, schema: print(entry.schema), ...place });
  }

  #idOf(entry: Entry): number {
    const keyOf = ({ schema, schemaType = 'AVRO', references = [] }: Entry) =>
      JSON.stringify([schema, schemaType, references]);
    return this.#schemas.findIndex((each) => keyOf(each) === keyOf(entry)) + 1;
  }
}

/** `refers` are subjects, and also the names by which the schema knows them. */
export function entryOf(schemaType: string, schema: unknown, ...refers: string[]): Entry {
  return {
    schema: typeof schema === 'string' && /^[{\s]|;/.test(schema) ? schema : JSON.stringify(schema),
    ...(schemaType !== 'AVRO' && { schemaType }),
    ...(refers.length > 0 && { references: refers.map((name) => ({ name, subject: name, version: 1 })) }),
  };
}
