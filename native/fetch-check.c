// Checks a partition's part of a fetch answer before librdkafka reads any of it, so also the markers, and the aborted or
// outdated batches that it would skip. librdkafka calls these on a broker's thread: see librdkafka/patches.
//
// Kafka's checksum leaves out a batch's offset, length, leader epoch and format. A wrong length or format fails the
// checksum all the same. An offset is judged by its neighbours: it may leave a gap, as compaction does, but not overlap.

// First, because it sets the feature macros that librdkafka was built with.
#include "rd.h"

#include "rdkafka_int.h"
// These need the one above.
#include "crc32c.h"
#include "rdcrc32.h"
#include "rdkafka_msgset.h"

// Where the fields of a header begin. Formats 0 and 1 have their checksum where format 2 has the epoch.
enum { kLength = 8, kEpoch = 12, kFormat = 16, kChecksum = 17, kAttributes = 21, kLastDelta = 23 };
enum { kHeaderBytes = 61, kOldHeaderBytes = 26 };
enum { kMostAsks = 20 };

// What a partition keeps from one answer to the next: see librdkafka/patches.
typedef struct rd_kafka_fetch_check_s Check;

typedef struct {
  int64_t first, last;
  int32_t epoch;
  uint32_t checksum;
  size_t size;
  // A compressed message of the old formats tells only its last offset.
  int wraps;
} Header;

typedef struct {
  const char* bytes;
  size_t size;
  // The partition's position, its log's start, and its end as the isolation level sees it.
  int64_t position, start, end;
  int32_t leader_epoch;
  // How far it has been found sound, and the last batch of that.
  size_t sound;
  Header previous;
} Answer;

static int32_t Int32At(const char* at) {
  uint32_t value;
  memcpy(&value, at, sizeof value);
  return (int32_t)be32toh(value);
}

static int64_t Int64At(const char* at) {
  uint64_t value;
  memcpy(&value, at, sizeof value);
  return (int64_t)be64toh(value);
}

// A broker cuts an answer off wherever it is full.
static int IsWhole(const Answer* answer, size_t at) {
  size_t left = answer->size - at;
  return left >= kEpoch && Int32At(answer->bytes + at + kLength) <= (int64_t)(left - kEpoch);
}

// Of a whole batch. This and the next few return what is wrong with it, or NULL.
static const char* ReadHeader(const char* batch, Header* header) {
  int64_t size = (int64_t)kEpoch + Int32At(batch + kLength);
  if (size < kOldHeaderBytes) return "its length is too small";
  if ((uint8_t)batch[kFormat] > 2) return "its format is unknown";
  int old = batch[kFormat] < 2;
  if (!old && size < kHeaderBytes) return "its length is too small";
  header->size = size;
  header->wraps = old && (batch[kFormat + 1] & RD_KAFKA_MSG_ATTR_COMPRESSION_MASK);
  header->epoch = old ? -1 : Int32At(batch + kEpoch);
  header->checksum = Int32At(batch + (old ? kEpoch : kChecksum));
  uint32_t checksum =
      old ? rd_crc32(batch + kFormat, size - kFormat) : rd_crc32c(0, batch + kAttributes, size - kAttributes);
  if (checksum != header->checksum) return "its checksum does not match";
  header->first = Int64At(batch);
  if (header->first < 0 || header->first >= INT64_MAX - INT32_MAX) return "its offset is impossible";
  header->last = header->first + (old ? 0 : Int32At(batch + kLastDelta));
  return NULL;
}

static int64_t ExpectedOffset(const Answer* answer) {
  return answer->sound > 0 ? answer->previous.last + 1 : answer->position;
}

// Whether the answer shows the offset of what follows the batch at `at`.
static int ShowsNext(const Answer* answer, size_t at, const Header* header) {
  return answer->size - at - header->size >= kLength;
}

// That offset, or else the partition's end.
static int64_t NextOffset(const Answer* answer, size_t at, const Header* header) {
  return ShowsNext(answer, at, header) ? Int64At(answer->bytes + at + header->size) : answer->end;
}

static int MeetsNext(const Answer* answer, size_t at) {
  Header header;
  return IsWhole(answer, at) && !ReadHeader(answer->bytes + at, &header) &&
         NextOffset(answer, at, &header) == header.last + 1;
}

static const char* CheckOffsets(const Answer* answer, const Header* header) {
  size_t at = answer->sound;
  int64_t expected = ExpectedOffset(answer), next = NextOffset(answer, at, header);
  int shows_next = ShowsNext(answer, at, header), follows = header->first == expected;
  if (at > 0 && header->first < expected) return "its offset goes back";
  if (header->last < answer->position && !(shows_next && next == header->last + 1)) return "its offset goes back";
  // A broker notes the end before it reads, so batches that were appended meanwhile may follow it.
  if (answer->end >= 0 && header->last >= answer->end && !(follows && header->first >= answer->end))
    return "its offset is past the partition's end";
  // The first batch may begin at the position by chance, so there the next one is asked for its own proof.
  if (shows_next && next <= header->last && (!follows || (at == 0 && MeetsNext(answer, header->size))))
    return "its offsets overlap those of the next batch";
  return NULL;
}

// -1 is what a broker without epochs gives.
static const char* CheckEpoch(const Answer* answer, const Header* header) {
  if (header->epoch < -1 || (answer->leader_epoch >= 0 && header->epoch > answer->leader_epoch))
    return "its leader epoch is one that the partition has not had";
  if (answer->sound > 0 && header->epoch >= 0 && header->epoch < answer->previous.epoch)
    return "its leader epoch goes back";
  return NULL;
}

static uint64_t Fingerprint(const Header* header) { return ~((uint64_t)header->checksum << 32 ^ header->first); }

// Such a batch needs no probe when it comes again, as it does after a pause.
static void Remember(Check* check, uint64_t fingerprint) {
  check->known[check->known_count++ % RD_ARRAYSIZE(check->known)] = fingerprint;
}

// What a fetch must ask for to show the next batch's offset too.
static int32_t RoomForNext(const Header* header) { return RD_MIN(header->size + kHeaderBytes, INT32_MAX); }

// Where a wrong offset would lose records, and no neighbour vouches for it, the batch waits for probes: fetches from other
// offsets, which look for a contradiction. Returns whether it needs any.
static int PlanProbes(Check* check, const Answer* answer, const Header* header) {
  for (size_t i = 0; i < RD_ARRAYSIZE(check->known); i++) {
    if (check->known[i] == Fingerprint(header)) return 0;
  }
  if (header->wraps || header->last < answer->position) return 0;
  size_t at = answer->sound;
  int64_t expected = ExpectedOffset(answer), next = NextOffset(answer, at, header);
  int shows_next = ShowsNext(answer, at, header), meets_next = next == header->last + 1;
  int at_boundary = at > 0 || expected == check->boundary || expected == answer->start;
  int count = 0;
  int unsure_end = !shows_next && header->last + 1 < answer->end && !(at_boundary && header->first == expected);
  int unsure_start = header->first > expected ? !shows_next : header->first < expected && !meets_next;
  // It may have moved up, over the next batch.
  if (unsure_end) check->probes[count++] = header->last + 1;
  // The gap before it may hold records.
  if (unsure_start && header->first > expected) check->probes[count++] = header->first - 1;
  // Another batch may have its offset. If it has moved down, its first records would seem to have been read.
  if (unsure_start || unsure_end) check->probes[count++] = RD_MAX(header->first, answer->start);
  // The broker passes over a batch whose offset has moved down on its disk, unless it starts at the one before.
  int gap_seen = at > 0 || (expected == check->boundary && header->first == check->behind_boundary);
  if (header->first > expected && !gap_seen && expected > answer->start) check->probes[count++] = expected - 1;

  check->probe_count = count;
  check->position = RD_MAX(answer->position, expected);
  check->first = header->first;
  check->last = header->last;
  check->fingerprint = Fingerprint(header);
  check->bytes = RoomForNext(header);
  check->asks = 0;
  return count > 0;
}

static int IsProbing(const rd_kafka_toppar_t* partition) {
  const Check* check = &partition->rktp_check;
  return check->probe_count > 0 && check->position == partition->rktp_offsets.fetch_pos.offset;
}

// The current probe has found nothing wrong, or its offset is not in the log. False if there is none.
int PassProbe(rd_kafka_toppar_t* partition) {
  Check* check = &partition->rktp_check;
  if (!IsProbing(partition)) return 0;
  if (--check->probe_count == 0) Remember(check, check->fingerprint);
  return 1;
}

int64_t FetchOffset(rd_kafka_toppar_t* partition) {
  Check* check = &partition->rktp_check;
  // Compaction may have left nothing behind the batch, and then every answer is empty.
  if (IsProbing(partition) && check->probes[check->probe_count - 1] > check->last && ++check->asks > kMostAsks)
    PassProbe(partition);
  return IsProbing(partition) ? check->probes[check->probe_count - 1] : partition->rktp_offsets.fetch_pos.offset;
}

int32_t FetchBytes(const rd_kafka_toppar_t* partition) {
  return RD_MAX(partition->rktp_fetch_msg_max_bytes, IsProbing(partition) ? partition->rktp_check.bytes : 0);
}

// Moves `sound` past the batches that may be read, and returns what is wrong with the next.
static const char* CheckBatches(Check* check, Answer* answer) {
  check->probe_count = 0;
  while (IsWhole(answer, answer->sound)) {
    Header header;
    const char* problem = ReadHeader(answer->bytes + answer->sound, &header);
    if (problem || (problem = CheckOffsets(answer, &header)) || (problem = CheckEpoch(answer, &header))) return problem;
    if (PlanProbes(check, answer, &header)) return NULL;
    check->boundary = header.last + 1;
    check->behind_boundary = ShowsNext(answer, answer->sound, &header) ? NextOffset(answer, answer->sound, &header) : -1;
    answer->sound += header.size;
    answer->previous = header;
  }
  return answer->sound == 0 ? "its length runs past the broker's answer" : NULL;
}

static const char* CheckProbe(rd_kafka_toppar_t* partition, Answer* answer) {
  Check* check = &partition->rktp_check;
  Header header;
  // Other damage is reported when its turn comes.
  for (size_t at = 0; IsWhole(answer, at) && !ReadHeader(answer->bytes + at, &header); at += header.size) {
    if (header.first > check->last) break;
    int shows_next = ShowsNext(answer, at, &header), same = Fingerprint(&header) == check->fingerprint;
    int64_t next = NextOffset(answer, at, &header);
    if (at == 0 && same && shows_next && next == header.last + 1) {
      Remember(check, check->fingerprint);
      return CheckBatches(check, answer);
    }
    // A broker that builds its batches for each fetch may end this one elsewhere.
    int intrudes = header.first == check->first ? header.last == check->last && !same
                                                : header.last >= RD_MIN(check->position, check->first);
    if (intrudes || (shows_next && next <= header.last)) {
      check->probe_count = 0;
      return "its offset does not fit those of its neighbours";
    }
    if (at == 0 && !shows_next && RoomForNext(&header) > FetchBytes(partition)) {
      check->bytes = RoomForNext(&header);
      return NULL;
    }
  }
  PassProbe(partition);
  return NULL;
}

// In place of rd_kafka_msgset_parse: that is given the sound batches, and an error follows them in the queue.
rd_kafka_resp_err_t ParseChecked(rd_kafka_buf_t* buffer, rd_kafka_buf_t* request, rd_kafka_toppar_t* partition,
                                 rd_kafka_aborted_txns_t* aborted, const struct rd_kafka_toppar_ver* version,
                                 int64_t end) {
  rd_kafka_broker_t* broker = buffer->rkbuf_rkb;
  if (!broker->rkb_rk->rk_conf.check_crcs) return rd_kafka_msgset_parse(buffer, request, partition, aborted, version);

  rd_slice_t* reader = &buffer->rkbuf_reader;
  rd_slice_t all = *reader;
  Answer answer = {.size = rd_slice_remains(reader), .position = partition->rktp_offsets.fetch_pos.offset, .end = end};
  // librdkafka receives each answer into one piece of memory.
  answer.bytes = rd_slice_ensure_contig(&all, answer.size);
  // From version 9, a broker answers only a client that knows its epoch.
  rd_kafka_toppar_lock(partition);
  answer.leader_epoch = rd_kafka_buf_ApiVersion(request) >= 9 ? partition->rktp_leader_epoch : -1;
  answer.start = RD_MAX(0, partition->rktp_lo_offset);
  rd_kafka_toppar_unlock(partition);

  // Before version 3 even the first batch may be cut off, and librdkafka then asks for more.
  if (rd_kafka_buf_ApiVersion(request) < 3 && !IsWhole(&answer, 0))
    return rd_kafka_msgset_parse(buffer, request, partition, aborted, version);

  Check* check = &partition->rktp_check;
  const char* problem = IsProbing(partition) ? CheckProbe(partition, &answer) : CheckBatches(check, &answer);
  rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
  if (answer.sound > 0 && rd_slice_narrow_relative(reader, &all, answer.sound)) {
    Remember(check, Fingerprint(&answer.previous));
    code = rd_kafka_msgset_parse(buffer, request, partition, aborted, version);
    rd_slice_widen(reader, &all);
  }
  rd_slice_read(reader, NULL, rd_slice_remains(reader));
  if (!problem) return code;

  int64_t offset = RD_MAX(answer.position, ExpectedOffset(&answer));
  int32_t id = rd_kafka_broker_id(broker);
  rd_kafka_consumer_err(partition->rktp_fetchq, id, RD_KAFKA_RESP_ERR__BAD_MSG, version->version, NULL, partition, offset,
                        "the batch at offset %" PRId64 " from broker %" PRId32 " is damaged: %s", offset, id, problem);
  return RD_KAFKA_RESP_ERR__BAD_MSG;
}
