/** The module that `keylane run` loads in each thread. */
import type { KafkaRecord } from '../../src/handler/types.js';
import { readJob } from '../job.js';
import { createHandle } from './handler.js';

const job = readJob();
const handle = createHandle(job);
const name = job.header;

export default (record: KafkaRecord): unknown =>
  handle(
    record.partition,
    record.offset,
    record.key as Buffer,
    record.value as Buffer,
    name ? (record.header(name) as Buffer) : undefined,
  );
