// What the tests ask of a broker beyond `Cluster`. Kafka's own tools would each start a JVM.
import kafkajs from 'kafkajs';
import { until } from './until.js';
import { Cluster } from '../../src/kafka/cluster.js';

const { AclOperationTypes, AclPermissionTypes, AclResourceTypes, Kafka, logLevel, ResourcePatternTypes } = kafkajs;

export async function withAdmin(servers, use) {
  const admin = new Kafka({
    brokers: servers.split(','),
    connectionTimeout: 10_000,
    logLevel: logLevel.NOTHING,
  }).admin();
  await admin.connect();
  try {
    return await use(admin);
  } finally {
    await admin.disconnect();
  }
}

/** Resolves when the ACLs are in force. `names` has any of `topic`, `group` and `transactionalId`. */
export function allow(servers, user, operations, names, pattern = 'prefixed') {
  const constant = (name) => name.replace(/\B[A-Z]/g, '_$&').toUpperCase();
  const acl = Object.entries(names).flatMap(([kind, resourceName]) =>
    operations.map((operation) => ({
      resourceType: AclResourceTypes[constant(kind)],
      resourceName,
      resourcePatternType: ResourcePatternTypes[constant(pattern)],
      principal: `User:${user}`,
      host: '*',
      operation: AclOperationTypes[constant(operation)],
      permissionType: AclPermissionTypes.ALLOW,
    })),
  );
  return withAdmin(servers, async (admin) => {
    await admin.createAcls({ acl });
    // The controller answers before the broker knows.
    for (const each of acl) await until('the ACL', async () => (await admin.describeAcls(each)).resources.length > 0);
  });
}

/** The first question about a group makes the brokers create the topic for offsets. */
export async function untilCoordinator(servers) {
  const client = new Cluster({ 'bootstrap.servers': servers });
  const ask = () => client.committed('none', [{ topic: 'none', partition: 0 }]).catch(() => false);
  await until('a coordinator', ask).finally(() => client.close());
}
