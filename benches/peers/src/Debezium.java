import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.RecordChangeEvent;
import io.debezium.engine.format.ChangeEventFormat;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.MemoryOffsetBackingStore;

/** Debezium's embedded engine, with large batches, the shortest poll and no conversion to JSON. */
public final class Debezium {
    private static volatile String position;

    private Debezium() {}

    /** Answers every question with the position at which the round begins. */
    public static final class Offsets extends MemoryOffsetBackingStore {
        @Override
        public Future<Map<ByteBuffer, ByteBuffer>> get(Collection<ByteBuffer> keys) {
            Map<ByteBuffer, ByteBuffer> offsets = new HashMap<>();
            keys.forEach(key -> offsets.put(key, ByteBuffer.wrap(position.getBytes(StandardCharsets.UTF_8))));
            return CompletableFuture.completedFuture(offsets);
        }

        @Override
        public Set<Map<String, Object>> connectorPartitions(String connector) {
            return Set.of();
        }
    }

    static AutoCloseable start(Peer.Round round, Unlinker unlinker) {
        position = "{\"file\":\"%s\",\"pos\":%d}".formatted(round.file(), round.offset());
        var engine = DebeziumEngine.create(ChangeEventFormat.of(Connect.class))
                .using(settings(round))
                .notifying((events, committer) -> {
                    unlinker.unlink(keys(events, unlinker));
                    committer.markProcessed(events.getLast());
                    committer.markBatchFinished();
                })
                .build();
        Thread thread = Thread.ofPlatform().start(engine);
        return () -> {
            engine.close();
            thread.join();
        };
    }

    private static List<String> keys(List<RecordChangeEvent<SourceRecord>> events, Unlinker unlinker) {
        List<String> keys = new ArrayList<>(events.size());
        for (var event : events) {
            if (event.record().key() instanceof Struct key && key.schema().field("id") != null) {
                keys.add(unlinker.key(key.get("id")));
            }
        }
        return keys;
    }

    private static Properties settings(Peer.Round round) {
        String table = Peer.DATABASE + "." + round.table();
        Properties settings = new Properties();
        settings.put("name", "peer");
        settings.put("topic.prefix", "peer");
        settings.put("connector.class", "io.debezium.connector.mysql.MySqlConnector");
        settings.put("database.hostname", Peer.HOST);
        settings.put("database.port", String.valueOf(round.mysqlPort()));
        settings.put("database.user", Peer.USER);
        settings.put("database.password", Peer.PASSWORD);
        settings.put("database.server.id", "5400");
        settings.put("database.ssl.mode", "disabled");
        settings.put("driver.allowPublicKeyRetrieval", "true");
        settings.put("driver.connectionTimeZone", "UTC");
        settings.put("offset.storage", Offsets.class.getName());
        settings.put("schema.history.internal", "io.debezium.relational.history.MemorySchemaHistory");
        settings.put("schema.history.internal.store.only.captured.tables.ddl", "true");
        settings.put("snapshot.mode", "recovery");
        settings.put("snapshot.locking.mode", "none");
        settings.put("table.include.list", table);
        settings.put("column.include.list", table + ".id");
        settings.put("include.schema.changes", "false");
        settings.put("tombstones.on.delete", "false");
        settings.put("extended.headers.enabled", "false");
        settings.put("max.batch.size", "8192");
        settings.put("max.queue.size", "32768");
        settings.put("poll.interval.ms", "1");
        return settings;
    }
}
