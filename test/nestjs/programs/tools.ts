import 'reflect-metadata';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { first, interval } from 'rxjs';

export const { servers, group, topic, dir, ...given } = JSON.parse(process.env.GIVEN);
export const kafka = { 'bootstrap.servers': servers, 'group.id': group };
export const quick = { kafka, commitInterval: '100ms', retryBackoff: '10ms', retryBackoffMax: '20ms' };

export const note = (what, fields = {}) => console.log(JSON.stringify({ what, ...fields }));
/** Completes once the test has opened the gate. */
export const gate = (name) => interval(20).pipe(first(() => existsSync(join(dir, `gate-${name}`))));
