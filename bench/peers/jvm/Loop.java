import java.time.Duration;
import java.util.List;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A plain loop on Apache's consumer. */
public final class Loop {
  public static void main(String[] args) {
    Job job = Job.of(args);
    Tally tally = new Tally(job.records());
    String header = job.header().isEmpty() ? null : job.header();
    var stop = Job.stopSignal();
    try (var consumer = job.consumer(true, new ByteArrayDeserializer())) {
      consumer.subscribe(List.of(job.topic()));
      while (stop.getCount() > 0) {
        var records = consumer.poll(Duration.ofMillis(100));
        if (records.isEmpty()) continue;
        tally.start();
        int sum = 0;
        for (var record : records) {
          sum += Tally.checksumOf(record.partition(), record.offset(), record.key(), record.value());
          if (header != null) sum += Tally.checksumOf(record.headers().lastHeader(header).value());
        }
        tally.finish(records.count(), sum);
      }
    }
    tally.close();
  }
}
