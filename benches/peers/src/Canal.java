import com.alibaba.otter.canal.common.AbstractCanalLifeCycle;
import com.alibaba.otter.canal.filter.aviater.AviaterRegexFilter;
import com.alibaba.otter.canal.parse.inbound.mysql.MysqlEventParser;
import com.alibaba.otter.canal.parse.index.MemoryLogPositionManager;
import com.alibaba.otter.canal.parse.support.AuthenticationInfo;
import com.alibaba.otter.canal.protocol.CanalEntry;
import com.alibaba.otter.canal.protocol.position.EntryPosition;
import com.alibaba.otter.canal.sink.CanalEventSink;
import com.google.protobuf.InvalidProtocolBufferException;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.List;

/** canal's parser alone, without the store, the server and the client that usually follow it. */
final class Canal extends AbstractCanalLifeCycle implements CanalEventSink<List<CanalEntry.Entry>> {
    private final Unlinker unlinker;

    private Canal(Unlinker unlinker) {
        this.unlinker = unlinker;
    }

    @SuppressWarnings("unchecked") // The parser extends a raw type.
    static AutoCloseable start(Peer.Round round, Unlinker unlinker) {
        String table = Peer.DATABASE + "." + round.table();
        InetSocketAddress address = new InetSocketAddress(Peer.HOST, round.mysqlPort());
        MysqlEventParser parser = new MysqlEventParser();
        parser.setDestination("peer");
        parser.setSlaveId(5401);
        parser.setMasterInfo(new AuthenticationInfo(address, Peer.USER, Peer.PASSWORD));
        parser.setMasterPosition(new EntryPosition(round.file(), round.offset()));
        MemoryLogPositionManager positions = new MemoryLogPositionManager();
        positions.start();
        parser.setLogPositionManager(positions);
        parser.setEventFilter(new AviaterRegexFilter(table));
        parser.setFieldFilter(table + ":id");
        parser.setReceiveBufferSize(1 << 20);
        // Its parallel mode gains nothing on few cores, and adds to the latency.
        parser.setParallel(false);
        parser.setEventSink(new Canal(unlinker));
        parser.start();
        return parser::stop;
    }

    @Override
    public boolean sink(List<CanalEntry.Entry> entries, InetSocketAddress source, String destination) {
        List<String> keys = new ArrayList<>();
        for (CanalEntry.Entry entry : entries) {
            if (entry.getEntryType() == CanalEntry.EntryType.ROWDATA) {
                for (CanalEntry.RowData row : rows(entry)) {
                    var columns = row.getAfterColumnsCount() > 0 ? row.getAfterColumnsList() : row.getBeforeColumnsList();
                    keys.add(unlinker.key(columns.getFirst().getValue()));
                }
            }
        }
        unlinker.unlink(keys);
        return true;
    }

    @Override
    public void interrupt() {}

    private static List<CanalEntry.RowData> rows(CanalEntry.Entry entry) {
        try {
            return CanalEntry.RowChange.parseFrom(entry.getStoreValue()).getRowDatasList();
        } catch (InvalidProtocolBufferException error) {
            throw new IllegalStateException(error);
        }
    }
}
