import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Confluent Parallel Consumer, ordered by key. */
public final class Parallel {
  public static void main(String[] args) throws InterruptedException {
    Job job = Job.of(args);
    Tally tally = new Tally(job.records());
    var stop = Job.stopSignal();
    // It tells keys apart by equals(), which would make every array a key of its own.
    var options = ParallelConsumerOptions.<String, byte[]>builder()
        .consumer(job.consumer(false, new StringDeserializer()))
        .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
        .commitMode(ParallelConsumerOptions.CommitMode.PERIODIC_CONSUMER_ASYNCHRONOUS)
        .commitInterval(Duration.ofSeconds(1))
        .maxConcurrency(job.waitMs() > 0 ? job.concurrency() : Runtime.getRuntime().availableProcessors())
        .messageBufferSize(10_000)
        .build();
    var processor = ParallelStreamProcessor.createEosStreamProcessor(options);
    processor.subscribe(List.of(job.topic()));
    processor.poll(context -> {
      var record = context.getSingleConsumerRecord();
      tally.start();
      if (job.waitMs() > 0) sleep(job.waitMs());
      byte[] key = record.key().getBytes(StandardCharsets.ISO_8859_1);
      tally.finish(1, Tally.checksumOf(record.partition(), record.offset(), key, record.value()));
    });
    stop.await();
    processor.closeDrainFirst();
    tally.close();
    System.exit(0);
  }

  private static void sleep(int ms) {
    try {
      Thread.sleep(ms);
    } catch (InterruptedException interruption) {
      throw new IllegalStateException(interruption);
    }
  }
}
