import { API, kafkaProxy } from './proxy.js';

const MOST_BYTES = 1_046_528;
const [UNSUPPORTED_FOR_MESSAGE_FORMAT, POLICY_VIOLATION] = [43, 44];
const CODECS = { standard: [0], premium: [0, 1] };

/** The topic of a request to produce, in a version with compact fields, and where its batch begins. */
function produceOf(frame) {
  // Behind the client's id: no tags, no transaction, acks, a timeout, and the count of topics.
  let at = 14 + frame.readInt16BE(12) + 9;
  const varint = () => {
    let value = 0;
    for (let shift = 0, more = true; more; shift += 7, more = frame[at++] > 127) value |= (frame[at] & 127) << shift;
    return value;
  };
  const length = varint() - 1;
  const topic = frame.toString('utf8', at, at + length);
  at += length + 5;
  varint();
  return { topic, batchAt: at };
}

/**
 * A broker on loopback that behaves as Azure describes Event Hubs. It closes the connection on a large request, and
 * counts that in `closed`. It takes only its tier's codecs, and answers the next `throttle` writes as throttled.
 */
export async function eventHubs(servers, tier) {
  const proxy = await kafkaProxy(servers);
  const hubs = { servers: proxy.servers, closed: 0, throttle: 0 };
  proxy.onRequest = (api, frame, client) => {
    if (frame.length > MOST_BYTES) {
      hubs.closed++;
      return void client.destroy();
    }
    if (api !== API.produce) return;
    const { topic, batchAt } = produceOf(frame);
    const known = CODECS[tier].includes(frame.readInt16BE(batchAt + 21) & 7);
    if (known && hubs.throttle === 0) return;
    if (known) hubs.throttle--;
    // With its checksum wrong, the broker stores nothing.
    frame[batchAt + 17] ^= 1;
    return (response) => {
      const at = response.indexOf(topic) + topic.length + 1;
      response.writeInt16BE(known ? POLICY_VIOLATION : UNSUPPORTED_FOR_MESSAGE_FORMAT, at + 4);
    };
  };
  return hubs;
}
