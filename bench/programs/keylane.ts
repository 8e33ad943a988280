/** The module that `keylane run` loads in each thread. */
import type { KafkaRecord } from '../../src/handler/types.js';
import { readJob } from '../job.js';
import { createHandle } from './handler.js';

const handle = createHandle(readJob());

export default (record: KafkaRecord): unknown =>
  handle(record.partition, record.offset, record.key as Buffer, record.value as Buffer);
