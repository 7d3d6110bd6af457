import com.github.shyiko.mysql.binlog.BinaryLogClient;
import com.github.shyiko.mysql.binlog.event.DeleteRowsEventData;
import com.github.shyiko.mysql.binlog.event.Event;
import com.github.shyiko.mysql.binlog.event.EventData;
import com.github.shyiko.mysql.binlog.event.TableMapEventData;
import com.github.shyiko.mysql.binlog.event.UpdateRowsEventData;
import com.github.shyiko.mysql.binlog.event.WriteRowsEventData;
import com.github.shyiko.mysql.binlog.event.deserialization.EventDeserializer;
import com.github.shyiko.mysql.binlog.event.deserialization.EventDeserializer.CompatibilityMode;
import java.util.ArrayList;
import java.util.List;

/** The least that works on mysql-binlog-connector-java: no saved position, retry or second delete. */
final class BareLoop {
    private final String table;
    private final Unlinker unlinker;
    private long tableId = -1;

    private BareLoop(String table, Unlinker unlinker) {
        this.table = table;
        this.unlinker = unlinker;
    }

    static AutoCloseable start(Peer.Round round, Unlinker unlinker) throws Exception {
        // These spare it from making strings and dates of the columns.
        EventDeserializer deserializer = new EventDeserializer();
        deserializer.setCompatibilityMode(
                CompatibilityMode.CHAR_AND_BINARY_AS_BYTE_ARRAY, CompatibilityMode.DATE_AND_TIME_AS_LONG);
        BinaryLogClient client = new BinaryLogClient(Peer.HOST, round.mysqlPort(), Peer.USER, Peer.PASSWORD);
        client.setEventDeserializer(deserializer);
        client.setBinlogFilename(round.file());
        client.setBinlogPosition(round.offset());
        client.setKeepAliveInterval(1000);
        client.setHeartbeatInterval(250);
        client.registerEventListener(new BareLoop(round.table(), unlinker)::handle);
        client.connect(30_000);
        return client::disconnect;
    }

    private void handle(Event event) {
        List<String> keys = new ArrayList<>();
        switch (event.<EventData>getData()) {
            case TableMapEventData map when map.getTable().equals(table) -> tableId = map.getTableId();
            case UpdateRowsEventData update when update.getTableId() == tableId -> {
                for (var row : update.getRows()) {
                    keys.add(unlinker.key(row.getKey()[0]));
                    if (!row.getKey()[0].equals(row.getValue()[0])) {
                        keys.add(unlinker.key(row.getValue()[0]));
                    }
                }
            }
            case WriteRowsEventData insert when insert.getTableId() == tableId ->
                insert.getRows().forEach(row -> keys.add(unlinker.key(row[0])));
            case DeleteRowsEventData delete when delete.getTableId() == tableId ->
                delete.getRows().forEach(row -> keys.add(unlinker.key(row[0])));
            case null, default -> {}
        }
        if (!keys.isEmpty()) {
            unlinker.unlink(keys);
        }
    }
}
