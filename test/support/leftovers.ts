import { until } from './until.js';
import { CODES } from '../../src/kafka/addon.js';

/** The topics with this prefix, and those of these groups, that exist. It finds a group by deleting it. */
export async function leftovers(cluster, prefix, groups) {
  const list = async () => [...(await cluster.topics()).keys()].filter((topic) => topic.startsWith(prefix));
  // The controller confirms a deletion before the broker's metadata shows it.
  const topics = await until('the deletions to show', async () => (await list()).length === 0 && [], 10_000).catch(
    list,
  );
  const codes = await Promise.all(groups.map((group) => cluster.deleteGroup(group).catch(({ code }) => code)));
  return [
    ...topics,
    ...groups.flatMap((group, i) => (codes[i] === CODES.ERR_GROUP_ID_NOT_FOUND ? [] : `group ${group} (${codes[i]})`)),
  ];
}
