import java.io.IOException;
import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;

/**
 * Runs one of the peers, started as cachetail is: {@code run --config FILE}.
 *
 * <p>Each new version of the file ends the round under way and begins another, so that a backlog
 * can be read again by a warm JVM. An empty file begins none.
 */
final class Peer {
    static final String HOST = "127.0.0.1";
    static final String USER = "cdc";
    static final String PASSWORD = "cdc-secret";
    static final String DATABASE = "shop";

    /** Where to read from, and the table whose keys, {@code <table>:<id>}, are to be deleted. */
    record Round(int mysqlPort, String file, long offset, String table) {}

    private Peer() {}

    static void main(String[] arguments) throws Exception {
        Path file = Path.of(arguments[2]);
        while (true) {
            String text = Files.readString(file);
            IO.println("new round");
            AutoCloseable round = text.isEmpty() ? () -> {} : begin(text);
            while (Files.readString(file).equals(text)) {
                Thread.sleep(100);
            }
            round.close();
        }
    }

    private static AutoCloseable begin(String text) throws Exception {
        Properties settings = parse(text);
        Round round = new Round(
                Integer.parseInt(settings.getProperty("mysql")),
                settings.getProperty("file"),
                Long.parseLong(settings.getProperty("offset")),
                settings.getProperty("table"));
        Unlinker unlinker = new Unlinker(Integer.parseInt(settings.getProperty("redis")), round.table());
        AutoCloseable reader = switch (settings.getProperty("peer")) {
            case "bare loop" -> BareLoop.start(round, unlinker);
            case "canal" -> Canal.start(round, unlinker);
            case "Debezium" -> Debezium.start(round, unlinker);
            default -> throw new IllegalArgumentException("no such peer in: " + text);
        };
        return () -> {
            reader.close();
            unlinker.close();
        };
    }

    private static Properties parse(String text) throws IOException {
        Properties settings = new Properties();
        settings.load(Reader.of(text));
        return settings;
    }
}
