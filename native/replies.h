#pragma once

#include "convert.h"

// Adds what a request's event holds to its reply, which has the event's own outcome already.
void FillReply(Napi::Object reply, rd_kafka_event_t* event);
