#pragma once

#include <librdkafka/rdkafka.h>

// The client that was last created with this addon in plugin.library.paths, handed over once.
rd_kafka_t* TakePluginClient();
