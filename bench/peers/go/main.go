// A plain loop on franz-go. bench/foreign.ts gives the arguments, and bench/job.ts describes the tallies.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type tally struct {
	Thread         int        `json:"thread"`
	Count          int        `json:"count"`
	Checksum       int32      `json:"checksum"`
	FirstAtMs      float64    `json:"firstAtMs"`
	LastAtMs       float64    `json:"lastAtMs"`
	FirstCpuMicros int64      `json:"firstCpuMicros"`
	LastCpuMicros  int64      `json:"lastCpuMicros"`
	LatenciesMs    [0]float64 `json:"latenciesMs"`
	StartsMs       [0]float64 `json:"startsMs"`
}

// As addRecord in bench/checksum.ts.
func checksumOf(record *kgo.Record) int32 {
	mixed := (uint32(record.Offset) + 1 + uint32(record.Partition)*0x3c6ef372) * 0x9e3779b1
	key, value := record.Key, record.Value
	return int32((mixed^(mixed>>15))*0x85ebca6b) + int32(len(key)+int(key[len(key)-1])+len(value)+int(value[len(value)-1]))
}

// As addHeader there.
func headerChecksumOf(record *kgo.Record, name string) int32 {
	for _, header := range record.Headers {
		if header.Key == name {
			return int32(len(header.Value) + int(header.Value[len(header.Value)-1]))
		}
	}
	return 0
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func cpuMicros() int64 {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return (usage.Utime.Nano() + usage.Stime.Nano()) / 1000
}

func main() {
	wanted := must(strconv.Atoi(os.Args[4]))
	header := os.Args[7]
	client := must(kgo.NewClient(
		kgo.SeedBrokers(os.Args[1]),
		kgo.ConsumerGroup(os.Args[2]),
		kgo.ConsumeTopics(os.Args[3]),
		kgo.AutoCommitInterval(time.Second),
		kgo.FetchMaxWait(100*time.Millisecond),
	))
	running, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	out := json.NewEncoder(os.Stdout)
	var totals tally
	var startedAt, sentAt time.Time
	for fetches := client.PollFetches(running); running.Err() == nil; fetches = client.PollFetches(running) {
		must(0, fetches.Err())
		if fetches.Empty() {
			continue
		}
		if totals.Count == 0 {
			totals.FirstCpuMicros, startedAt = cpuMicros(), time.Now()
		}
		fetches.EachRecord(func(record *kgo.Record) {
			totals.Checksum += checksumOf(record)
			if header != "" {
				totals.Checksum += headerChecksumOf(record, header)
			}
			totals.Count++
		})
		if totals.Count >= wanted || time.Since(sentAt) > 250*time.Millisecond {
			sentAt = time.Now()
			totals.LastAtMs, totals.LastCpuMicros = 1000*sentAt.Sub(startedAt).Seconds(), cpuMicros()
			must(0, out.Encode(totals))
		}
	}
	must(0, client.CommitUncommittedOffsets(context.Background()))
	client.Close()
}
