import { expect, test } from 'vitest';
import { Consumer } from '../../src/kafka/consumer.js';
import { scenario, until } from '../support/scenario.js';

test('a consumer knows that it is joining until the group has given out the partitions', async () => {
  const s = await scenario({ partitions: 2 });
  const other = s.worker();
  await s.settled(other);
  s.freeze(other);
  const properties = {
    'bootstrap.servers': s.servers,
    'group.id': s.group,
    'partition.assignment.strategy': 'cooperative-sticky',
  };
  const consumer = await Consumer.create({ properties, eager: false });
  const ignore = () => undefined;
  const joiningWhenAssigned = [];
  consumer.listen({
    wake: () => consumer.poll(),
    assigned: () => {
      joiningWhenAssigned.push(consumer.identity().joining);
      consumer.assign([]);
    },
    revoked: () => consumer.unassign([]),
    ...{ readable: ignore, fatal: ignore, problem: ignore, log: ignore },
  });
  consumer.poll();
  expect(consumer.identity().joining).toBe(false);

  consumer.join({ topics: [s.topic] });
  await until('the join to be open', () => consumer.identity().joining);
  other.signal('SIGCONT');
  await until('the assignment', () => joiningWhenAssigned.length > 0);
  expect(joiningWhenAssigned[0]).toBe(false);
  await consumer.leave();
  await consumer.close();
});
