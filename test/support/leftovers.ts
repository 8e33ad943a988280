import { CODES } from '../../src/kafka/addon.js';

/** The topics with this prefix, and those of these groups, that exist. It finds a group by deleting it. */
export async function leftovers(cluster, prefix, groups) {
  const topics = [...(await cluster.topics()).keys()].filter((topic) => topic.startsWith(prefix));
  const codes = await Promise.all(groups.map((group) => cluster.deleteGroup(group).catch(({ code }) => code)));
  return [...topics, ...groups.filter((_, i) => codes[i] !== CODES.ERR_GROUP_ID_NOT_FOUND)];
}
