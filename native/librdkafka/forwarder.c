// A user's plugin asks for librdkafka.so.1. This is all that it holds: the call makes it load the addon, which has the rest.
#include <rdkafka.h>

RD_EXPORT int keylane_forwarder(void) { return rd_kafka_version(); }
